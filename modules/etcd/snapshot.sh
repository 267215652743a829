# shellcheck shell=bash

umask 077
part=$SNAPSHOT_DIR/.part

refuse() {
  echo "$1" >&2
  exit 1
}

# One at a time, so that whatever a killed run has left behind is this run's to delete.
begin() {
  exec 9<"$SNAPSHOT_DIR"
  flock 9
  trap 'rm -rf "$part"' EXIT
  rm -rf "$part"
  mkdir "$part"
}

take() {
  local tries=0 stated actual
  # A member without a quorum would give old data, and its snapshots would push the good ones out.
  until etcdctl get health >/dev/null 2>&1; do
    ((++tries < 5)) || refuse "This member is not part of a quorum, so its data may be old."
    sleep 1
  done
  etcdctl snapshot save "$part/db" >/dev/null 2>"$part/log" || refuse "$(tail -n 1 "$part/log")"
  # A snapshot ends with the SHA-256 of the rest.
  stated=$(tail --bytes=32 "$part/db" | od -An -v -tx1 | tr -d ' \n')
  actual=$(head --bytes=-32 "$part/db" | sha256sum)
  [[ $stated == "${actual%% *}" ]] || refuse "The snapshot's checksum is wrong."
  etcdutl snapshot status "$part/db" >/dev/null
}

save() {
  local file kept
  file=$SNAPSHOT_DIR/etcd-$(date --utc +%Y%m%dT%H%M%SZ).db
  sync "$part/db"
  mv "$part/db" "$file"
  sync "$SNAPSHOT_DIR"
  echo "Saved $file"
  kept=("$SNAPSHOT_DIR"/etcd-????????T??????Z.db)
  for ((index = 0; index < ${#kept[@]} - KEEP; index++)); do
    [[ ${kept[index]} == "$file" ]] || rm "${kept[index]}"
  done
}

# Makes the data of a new cluster, with this member alone, beside the data in use.
stage() {
  cat >"$part/db"
  rm -rf "$DATA_DIR/restored"
  etcdutl snapshot restore "$part/db" --data-dir="$DATA_DIR/restored" --name="$NAME" \
    --initial-cluster="$NAME=${PEER_URLS//,/,$NAME=}" --initial-advertise-peer-urls="$PEER_URLS" \
    --initial-cluster-token="$1" --bump-revision="$2" --mark-compacted
  chown -R --reference="$DATA_DIR" "$DATA_DIR/restored"
}

case ${1-} in
  save) begin; take; save ;;
  print) begin; take; cat "$part/db" ;;
  stage) begin; stage "$2" "$3" ;;
  *)
    echo "usage: kubegen-snapshot save | print | stage TOKEN REVISIONS <FILE" >&2
    exit 2
    ;;
esac
