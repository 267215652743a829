# shellcheck shell=bash
# A snapshot is called etcd-TIME-ID.db. The id is etcd's own for the cluster, and is new after a reset or a restore.

umask 077
shopt -s nullglob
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

# Sets $id, $size and $own, which has this cluster's snapshots with the oldest first.
look() {
  local tries=0 status
  # A member without a quorum would give old data, and its snapshots would push the good ones out.
  until etcdctl get health >/dev/null 2>&1; do
    ((++tries < 5)) || refuse "This member is not part of a quorum, so its data may be old."
    sleep 1
  done
  status=$(etcdctl endpoint status --write-out=fields)
  [[ $status =~ \"ClusterID\"\ :\ ([0-9]+) ]] && printf -v id %016x "${BASH_REMATCH[1]}"
  [[ $status =~ \"DBSize\"\ :\ ([0-9]+) ]] && size=${BASH_REMATCH[1]}
  own=("$SNAPSHOT_DIR"/etcd-????????T??????Z-"$id".db)
}

bytes() { echo $(($(stat --file-system --format="%$1 * %S" "$SNAPSHOT_DIR"))); }

require_room() {
  (($(bytes a) >= size + $1)) ||
    refuse "$SNAPSHOT_DIR has $(($(bytes a) >> 20)) MiB free, and needs $(((size + $1 >> 20) + 1)) MiB for a snapshot."
}

# etcd needs room to grow and to defragment, and a kubelet evicts pods from a disk that is 85% full.
make_room() {
  local spare=$(($(bytes b) * 15 / 100))
  ((spare <= 2 << 30)) || spare=$((2 << 30))
  ((spare >= size)) || spare=$size
  while (($(bytes a) < size + spare && ${#own[@]} > 1)); do
    echo "Deleting ${own[0]} to make room."
    rm "${own[0]}" && sync --file-system "$SNAPSHOT_DIR"
    own=("${own[@]:1}")
  done
  require_room "$spare"
}

take() {
  local stated actual
  etcdctl snapshot save "$part/db" >/dev/null 2>"$part/log" || refuse "$(tail -n 1 "$part/log")"
  # A snapshot ends with the SHA-256 of the rest.
  stated=$(tail --bytes=32 "$part/db" | od -An -v -tx1 | tr -d ' \n')
  actual=$(head --bytes=-32 "$part/db" | sha256sum)
  [[ $stated == "${actual%% *}" ]] || refuse "The snapshot's checksum is wrong."
  etcdutl snapshot status "$part/db" >/dev/null
}

save() {
  local file
  file=$SNAPSHOT_DIR/etcd-$(date --utc +%Y%m%dT%H%M%SZ)-$id.db
  sync "$part/db"
  mv "$part/db" "$file"
  sync "$SNAPSHOT_DIR"
  echo "Saved $file"
  for ((index = 0; index <= ${#own[@]} - KEEP; index++)); do
    [[ ${own[index]} == "$file" ]] || rm "${own[index]}"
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
  save) begin; look; make_room; take; save ;;
  print) begin; look; require_room "$size"; take; cat "$part/db" ;;
  stage) begin; stage "$2" "$3" ;;
  *)
    echo "usage: kubegen-snapshot save | print | stage TOKEN REVISIONS <FILE" >&2
    exit 2
    ;;
esac
