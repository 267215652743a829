# shellcheck shell=bash
# Stops etcd and moves its data aside, within their own folder since that may be a mount.
# The argument is the suffix for their new name. Prints where they are now.

# shellcheck source=/dev/null
source /etc/kubegen/node
systemctl stop etcd.service
if [[ -e $ETCD_DIR/member ]]; then
  mv -T "$ETCD_DIR/member" "$ETCD_DIR/member.$1"
  sync "$ETCD_DIR"
  echo "$ETCD_DIR/member.$1"
fi
