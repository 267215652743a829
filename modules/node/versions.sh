# shellcheck shell=bash
# Fails a switch that would take this node's control plane or etcd member back, or past a minor version.
# $NEXT_KUBERNETES and $NEXT_ETCDCTL are of the next system, and empty where it does not run them.

facts=/etc/kubegen/node running=/run/current-system/sw/bin
[[ -e $facts ]] || exit 0
# shellcheck source=/dev/null
source "$facts"

status=0
compare() {
  local what=$1 now=$2 next=$3 reason
  [[ $now =~ [0-9]+\.([0-9]+) ]] || return 0
  now=${BASH_REMATCH[0]}
  local from=${BASH_REMATCH[1]}
  [[ $next =~ [0-9]+\.([0-9]+) ]] || return 0
  next=${BASH_REMATCH[0]}
  case $((BASH_REMATCH[1] - from)) in
    0 | 1) return 0 ;;
    -*) reason="cannot go back to $next" ;;
    *) reason="$next would skip a minor version" ;;
  esac
  echo "This node runs $what $now, and $reason. If $now never held data, switch with NIXOS_NO_CHECK=1." >&2
  status=1
}

# Without its keys a control plane has never started.
if [[ $NEXT_KUBERNETES && -x $running/kubegen-kubectl && -s $KEY_DIR/kube/ca.pem ]]; then
  compare Kubernetes "$KUBERNETES" "$NEXT_KUBERNETES"
fi
if [[ $NEXT_ETCDCTL && -x $running/kubegen-etcd && -d $ETCD_DIR/member/wal ]]; then
  compare etcd "$("$running/kubegen-etcd" ctl version)" "$("$NEXT_ETCDCTL" version)"
fi
exit "$status"
