# shellcheck shell=bash
# Follows probe.sh, for `status`: what wears out or fills up. Times are seconds since 1970.

: "${SNAPSHOT_DIR:=/var/lib/kubegen-snapshots}"

disks() {
  timeout 10 df --block-size=1 --output=pcent,ipcent,avail,target \
    / /boot /nix/store /var/log /var/lib/{containerd,kubelet,rancher} "$ETCD_DIR" "$SNAPSHOT_DIR"
}

# Leaves out what a clock that was ahead has written.
newest() { stat --format=%Y "$@" | sort -rn | while read -r at; do ((at > EPOCHSECONDS)) || echo "$at"; done | head -n 1; }

# When the first snapshot after the last one was due, or the first after this became a member.
due() {
  local since
  since=$(newest "$ETCD_DIR/member" "$SNAPSHOT_DIR"/etcd-*.db) || true
  [[ $(systemctl show --value --property=TimersCalendar kubegen-snapshot.timer) =~ OnCalendar=([^;]*)\ \; ]] &&
    [[ $(systemd-analyze calendar --base-time="@$since" -- "${BASH_REMATCH[1]}") =~ Next\ elapse:\ ([^$'\n']*) ]] &&
    date --date="${BASH_REMATCH[1]}" +%s
}

report failing failing
report disks disks
if has kubegen-certificates; then report served kubegen-certificates served; fi
if has kubegen-snapshot; then
  report snapshot newest "$SNAPSHOT_DIR"/etcd-*.db
  report snapshot-due due
elif [[ -d $K3S/db ]]; then
  report snapshot newest "$SNAPSHOT_DIR"/*
fi
if has kubegen-upload; then
  report upload newest /var/lib/kubegen-upload/sent
  report upload-failure cat /var/lib/kubegen-upload/failure
fi
report now echo "$EPOCHSECONDS"
