# shellcheck shell=bash
# Stops a removed node's services, and deletes the key files given as arguments: without them none
# of the services starts again, not even after a reboot.

# shellcheck source=/dev/null
source /etc/kubegen/node
cd "$KEY_DIR" || exit
rm -f -- "$@"
# A stop returns before the units that follow it have stopped, unless they are named too.
mapfile -t units < <(systemctl list-units --plain --no-legend --state=active,activating \
  'kubegen-*' 'kube-*' {kubelet,etcd,k3s}.service | cut -d ' ' -f 1)
systemctl stop kubernetes.target "${units[@]}"
