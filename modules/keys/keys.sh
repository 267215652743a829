# shellcheck shell=bash
# Each line of $CONSUMERS holds a service and its files, which are under $KEY_DIR. So are the $SECRETS.

mapfile -t wanted < <({ cut -d ' ' -f 2- "$CONSUMERS" && echo "$SECRETS"; } | tr ' ' '\n' | sort -u | grep .)

check() {
  local file status=0
  for file in "$@"; do
    if [[ ! -s $KEY_DIR/$file ]]; then
      echo "Missing key file: $KEY_DIR/$file. \`kubegen keys push\` delivers this node's files." >&2
      status=1
    fi
  done
  return "$status"
}

# A running service holds a copy of its credentials, so there is nothing else to remember. One that exits has `keepsCredentials`.
outdated() {
  local unit=$1 copies=/run/kubegen-credentials/$1.service file
  shift
  [[ -d $copies ]] || copies=/run/credentials/$unit.service
  for file in "$@"; do
    cmp -s "$KEY_DIR/$file" "$copies/${file//\//-}" || return 0
  done
  return 1
}

load() {
  local unit files
  # What runs goes on with the keys that it has.
  "$EPOCH" check || return
  while read -ra files; do
    unit=${files[0]} files=("${files[@]:1}")
    check "${files[@]}" 2>/dev/null || continue
    if systemctl is-active --quiet "$unit"; then
      outdated "$unit" "${files[@]}" || continue
      echo "Restarting $unit, whose keys have changed."
      systemctl restart "$unit" || true
    elif [[ $(systemctl show --property=ConditionResult,Result "$unit") =~ ConditionResult=no|exec-condition ]]; then
      # A unit whose first start is still queued reads the same. `start` joins that job; `restart` would kill it.
      echo "Starting $unit, whose keys are here."
      systemctl start "$unit" || true
    fi # Otherwise somebody has stopped it.
  done <"$CONSUMERS"
  # Or its warning would outlast the renewal by up to a day.
  if systemctl is-failed --quiet kubegen-expiry; then
    systemctl restart --no-block kubegen-expiry
  fi
  check "${wanted[@]}"
}

# Polls, because no inotify watch outlives every way of replacing a folder. Acting only on what has
# stood still for one round lets a delivery finish first.
watch() {
  local now before='' loaded=''
  while sleep 2; do
    now=$(stat -Lc '%i %s %y' "$KEY_DIR/epoch" "${wanted[@]/#/"$KEY_DIR"/}" 2>&1) || true
    if [[ $now == "$before" && $now != "$loaded" ]]; then
      "$0" load || true
      loaded=$now
    fi
    before=$now
  done
}

case ${1-} in
  check) check "${wanted[@]}" ;;
  load) { flock 9 && load; } 9>/run/kubegen-keys.lock ;;
  watch) watch ;;
  *)
    echo "usage: kubegen-keys check | load" >&2
    exit 2
    ;;
esac
