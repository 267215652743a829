# shellcheck shell=bash
# Removes what a cluster has put on a machine whose services are stopped: pods, mounts, links, routes and rules.
# Volumes stay. The argument is the suffix for data that are moved aside; prints where they are then.

# shellcheck source=/dev/null
source /etc/kubegen/node
shopt -s nullglob dotglob
has() { command -v "$1" >/dev/null; }

# Only the services' own paths have all the tools that made these things.
for unit in kube-proxy kubelet containerd k3s; do
  [[ ! $(systemctl show --value --property=Environment $unit) =~ (^|[\" ])PATH=([^\" ]+) ]] || PATH+=:${BASH_REMATCH[2]}
done

# containerd may run other things too, and those stay.
remove_pods() {
  local kind id others
  systemctl start containerd
  for kind in tasks sandboxes containers; do
    for id in $(ctr --namespace=k8s.io $kind list | awk 'NR > 1 { print $1 }'); do
      # shellcheck disable=SC2046 # a container takes no such flag
      ctr --namespace=k8s.io $kind delete $([[ $kind == containers ]] || echo --force) "$id" &>/dev/null || true
    done
  done
  others=$(ctr namespaces list --quiet | grep -vx k8s.io) || true
  if [[ $(ctr --namespace=k8s.io tasks list --quiet) ]]; then echo "some containers do not stop" >&2 && exit 1; fi
  [[ -z $others ]] || return 0
  # Its shims would outlive it.
  systemctl kill --signal=KILL containerd
  systemctl stop containerd
  systemctl reset-failed containerd
  empty /run/containerd /var/lib/containerd
}

mounts_in() {
  findmnt --raw --noheadings --output=TARGET | sort --reverse | while read -r target; do
    [[ $target != "$1"/* ]] || echo "$target"
  done
}

# Nothing is deleted while anything is mounted there: that could be a volume.
empty() {
  for folder; do
    mounts_in "$folder" | while read -r target; do umount --lazy "$(printf %b "$target")" || true; done
    if [[ $(mounts_in "$folder") ]]; then echo "cannot unmount all that is in $folder" >&2 && exit 1; fi
    rm -rf --one-file-system "${folder:?}"/*
  done
}

remove_network() {
  local family path kind name
  for path in /run/netns/cni-*; do ip netns delete "${path##*/}"; done
  for path in /sys/class/net/{cni[0],kubegen[46],kubegen-wg[01],kube-ipvs[0],flannel*,cilium_*,lxc_health*}; do
    [[ ! -e $path ]] || ip link delete "${path##*/}"
  done
  for family in -4 -6; do
    ip $family route flush protocol 107 2>/dev/null || true
    ip $family rule delete priority 107 table 107 2>/dev/null || true
  done
  if has nft; then
    nft list tables | while read -r _ kind name; do
      [[ ! $name =~ ^(kube-proxy|kubegen-|cni_|flannel-) ]] || nft delete table "$kind" "$name"
    done
  fi
  for family in iptables ip6tables; do
    if has $family-save && rules=$($family-save 2>/dev/null) && [[ $rules =~ $theirs ]]; then
      grep -Ev "$theirs" <<<"$rules" | $family-restore
    fi
  done
  empty /run/cni /var/lib/cni /run/flannel
  [[ ${CNI-} != cilium ]] || rm -f /etc/cni/net.d/*cilium*
}
theirs='[ :](KUBE-|CNI-|CILIUM_|FLANNEL-)'

if has k3s-killall.sh; then
  # It would also withdraw the routes that this host offers to a tailnet.
  env 'BASH_FUNC_tailscale%%=() { :; }' k3s-killall.sh &>/dev/null
  k3s=/var/lib/rancher/k3s
  [[ ! -e $k3s/server/db ]] || { mv -T $k3s/server/db "$k3s/db.$1" && echo "$k3s/db.$1"; }
  empty $k3s/server $k3s/agent /etc/rancher/node
  rm -rf $k3s/agent /etc/rancher/k3s/{k3s.yaml,config.yaml.d/10-kubegen-*} /run/kubegen-k3s
elif [[ -e /var/lib/kubelet ]] && has ctr; then
  remove_pods
fi
empty /var/lib/kubelet /var/log/pods /var/log/containers
remove_network
rm -rf /var/lib/kubegen-etcd/was-member "${KEY_DIR:?}"/{.before,.join-only}
