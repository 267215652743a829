# shellcheck shell=bash

refuse() {
  echo "$1" >&2
  exit 1
}

bootstrap() {
  [[ -d ${BOOTSTRAP_REQUEST%/*} ]] || refuse "$UNIT.service is not running here. Are its keys in place?"
  [[ ! -d $DATA_DIR/member/wal ]] || refuse "This member already belongs to a cluster."
  if [[ -e $WAS_MEMBER && ${1-} != --force ]]; then
    refuse "This was a member before. It rejoins once a quorum is up; --force bootstraps an empty cluster."
  fi
  # Only a member with data listens, whether it has a quorum or not.
  while read -r name address _; do
    if timeout 3 bash -c ": >/dev/tcp/$address/$PEER_PORT" 2>/dev/null; then
      refuse "$name already belongs to a cluster. This member joins it once that has a quorum."
    fi
  done <"$PEERS"

  touch "$BOOTSTRAP_REQUEST"
  while ((SECONDS < 120)); do
    if etcdctl --endpoints="$LOCAL" member list &>/dev/null; then
      echo "etcd is bootstrapped. The other members join by themselves."
      return
    fi
    sleep 0.5
  done
  refuse "etcd did not come up. See: journalctl -u $UNIT"
}

case ${1-} in
  bootstrap) bootstrap "${@:2}" ;;
  ctl) exec etcdctl --endpoints="$LOCAL" "${@:2}" ;;
  *)
    echo "usage: kubegen-etcd bootstrap [--force] | ctl ETCDCTL-ARGUMENTS" >&2
    exit 2
    ;;
esac
