# Has the steps of a restore, which must also work on a system from before kubegen-node.

# shellcheck source=/dev/null
source /etc/kubegen/node

# The data stay within their own folder, since that may be a mount. The argument is the suffix for their new name.
move_aside() {
  systemctl stop etcd.service
  [[ -e $ETCD_DIR/member ]] || return 0
  mv -T "$ETCD_DIR/member" "$ETCD_DIR/member.$1"
  sync "$ETCD_DIR"
  echo "$ETCD_DIR/member.$1"
}
use_restored() { mv -T "$ETCD_DIR/restored/member" "$ETCD_DIR/member" && rmdir "$ETCD_DIR/restored" && sync "$ETCD_DIR"; }

"$@"
