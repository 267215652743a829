# shellcheck shell=bash
# Stops a removed node's services, and deletes the key files given as arguments: without them none
# of the services starts again, not even after a reboot.

# shellcheck source=/dev/null
source /etc/kubegen/node
cd "$KEY_DIR" || exit
rm -f -- "$@"
systemctl stop kubernetes.target kubegen-keys.service
for unit in k3s.service kubegen-snapshot.timer; do
  if systemctl is-active --quiet "$unit"; then systemctl stop "$unit"; fi
done
