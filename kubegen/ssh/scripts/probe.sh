# Reports what any NixOS machine can say about itself, and asks kubegen-node for the rest. It changes nothing.
# The arguments are the node's key folder, the user that logs in, the folder of trials, and kubegen-node's flags.

has() { command -v "$1" >/dev/null; }
either() { [[ ! -e $1 && ! -e ${2-} ]] || echo yes; }
links() { { ip -4 -oneline route show; ip -6 -oneline route show; } | grep -v ' via '; }
digests() { cd "$1" && find -L ./* -type f -exec sha256sum {} +; }
boot_parts() {
  for part in kernel initrd kernel-modules; do [[ ! -e $1/$part ]] || echo "$part $(readlink -e "$1/$part")"; done
  [[ ! -e $1/kernel-params ]] || echo "kernel-params $(<"$1/kernel-params")"
}

KEY_DIR=$1 ETCD_DIR=/var/lib/etcd K3S=/var/lib/rancher/k3s/server
# shellcheck source=/dev/null
[[ ! -e /etc/kubegen/node ]] || source /etc/kubegen/node

# A clone shares the first with its original, and a container the second with its neighbours.
report identity cat /etc/machine-id /proc/sys/kernel/random/boot_id
report facts cat /etc/kubegen/node
report kubernetes-ca cat "$KEY_DIR/kube/ca.pem"
[[ ${4-} != --brief ]] || exit 0
report etcd-ca cat "$KEY_DIR/etcd/ca.pem"
report epoch cat "$KEY_DIR/epoch"
report keys digests "$1"
[[ ${PEERS-} != published ]] || report learnt digests /run/kubegen-peers
report traces traces "$KEY_DIR"
report data either "$ETCD_DIR/member/wal" $K3S/db/etcd/member/wal
report was-member either /var/lib/kubegen-etcd/was-member
report switch systemctl is-active nixos-rebuild-switch-to-configuration.service
report trial systemctl is-active kubegen-trial.service
report deployed cat "$3/deployed.json"
report program readlink -e /run/current-system/sw/bin/kubegen-node "$3/program"

boots=/nix/var/nix/profiles/system
for profile in /nix/var/nix/profiles/system-profiles/*; do
  [[ $profile == *-link || $profile == */kubegen_* || ! $profile -ef /run/current-system ]] || boots=$profile
done
report system readlink -e /run/current-system
report next-boot readlink -e "$boots"
report profile echo "$boots"
report next-parts boot_parts "$boots"
report booted-parts boot_parts /run/booted-system
report booted-facts cat /run/booted-system/etc/kubegen/node
report os-release cat /run/current-system/etc/os-release
report controllers cat /sys/fs/cgroup/cgroup.controllers
report architecture uname -m
report host-name uname -n
report clock date +%s
report addresses ip -oneline address show scope global
report links links

report sshd systemctl is-active sshd.service sshd.socket
report connection echo "${SSH_CONNECTION-}"
report declared-keys cat "/etc/ssh/authorized_keys.d/$2"
[[ ! -e /etc/passwd ]] || while IFS=: read -r user _ _ _ _ home _; do
  [[ $user != "$2" ]] || report home-keys cat "$home/.ssh/authorized_keys"
done </etc/passwd

if has kubegen-node; then report node kubegen-node probe "${@:4}"; else protocol_1; fi
