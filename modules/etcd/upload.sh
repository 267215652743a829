# shellcheck shell=bash
# An upload is called CLUSTER_MEMBER_TIME-ID.db.age, after its snapshot. In $STATE_DIR, `sent` names the last one, and
# `failure` says why the last attempt did not end well: a switch or a reboot would forget a failed unit.

umask 077
shopt -s nullglob
folder=$TO
[[ $folder == *[:/] ]] || folder+=/

refuse() {
  echo "$1" >&2
  exit 1
}

remote() {
  [[ -r $RCLONE_CONFIG ]] || refuse "$RCLONE_CONFIG is missing, or is not root's."
  rclone --ask-password=false --log-format= --contimeout=15s --low-level-retries=3 --retries=2 "$@"
}

# A line for each of this cluster's uploads: its size and its name. A folder that is not there yet has none.
list() {
  remote lsf --files-only --format=sp --separator=' ' --include="${CLUSTER}_*_????????T??????Z*.db.age" -- "$folder" || (($? == 3))
}

# Deletes this member's oldest, and only once the new one is seen there. Those with another id are an earlier cluster's.
prune() {
  local listed name own=()
  listed=$(list | cut -d ' ' -f 2 | LC_ALL=C sort)
  for name in $listed; do
    [[ $name != "${CLUSTER}_${NAME}_"????????T??????Z"${1##*Z}" ]] || own+=("$name")
  done
  [[ " ${own[*]} " == *" $1 "* ]] || refuse "$1 is not listed in $TO after its upload."
  for ((index = 0; index < ${#own[@]} - KEEP; index++)); do
    [[ ${own[index]} == "$1" ]] || remote deletefile -- "$folder${own[index]}"
  done
}

# Left alone, rclone first creates the bucket, which a login for backups is seldom allowed to.
copy() { remote copyto --ignore-times --s3-no-check-bucket -- "$STATE_DIR/part" "$folder$1"; }

send() {
  local file newest='' name
  # By the files' times, so that one from a clock that was ahead does not stay the newest for good.
  for file in "$SNAPSHOT_DIR"/etcd-????????T??????Z*.db; do
    [[ $file -ot $newest || $(stat --format=%Y "$file") -gt $EPOCHSECONDS ]] || newest=$file
  done
  [[ $newest ]] || refuse "There is no snapshot yet. Start kubegen-snapshot.service."
  name=${CLUSTER}_${NAME}_${newest##*/etcd-}.age
  # Through a file and not a pipe, so that rclone can neither keep half of it nor skip its checksum.
  age --recipients-file="$RECIPIENTS" --output="$STATE_DIR/part" "$newest"
  if ! copy "$name"; then
    remote mkdir -- "$folder" 2>/dev/null
    copy "$name"
  fi
  echo "$name" >"$STATE_DIR/sent"
  echo "Uploaded $folder$name"
  [[ $KEEP == all ]] || prune "$name"
}

conclude() {
  local status=$?
  cat "$STATE_DIR/log"
  if ((status)); then tail -n 1 "$STATE_DIR/log" >"$STATE_DIR/failure"; else rm -f "$STATE_DIR/failure"; fi
  rm -f "$STATE_DIR"/{log,part}
}

case ${1-} in
  send)
    exec 9<"$STATE_DIR"
    flock 9
    trap 'refuse "It was stopped before its end."' TERM
    trap conclude EXIT
    exec 2>"$STATE_DIR/log"
    send
    ;;
  list) list ;;
  print) remote cat -- "$folder$2" ;;
  *)
    echo "usage: kubegen-upload send | list | print NAME" >&2
    exit 2
    ;;
esac
