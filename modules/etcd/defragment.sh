# shellcheck shell=bash
# Defragments the whole cluster from one member. No step needs a write, so all work while etcd is full.
# `kubegen etcd defragment` sends this same text, and so also serves a member whose system lacks it.

export NO_PROXY='*'
declare -A urls size in_use quota

refuse() {
  echo "$1" >&2
  exit 1
}

ctl() { etcdctl --dial-timeout=2s --endpoints="${urls[$1]}" "${@:2}"; }
mebibytes() { echo "$((($1 - 1) / 2 ** 20 + 1)) MiB"; }
# A read that needs the quorum. `endpoint health` would fail for the alarm alone.
works() { ctl "$1" get health &>/dev/null; }
field() { [[ $status =~ \"$1\":([0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }
is_above() { ((size[$1] * 100 >= quota[$1] * $2)); }

# Sets $status, and this member's entries in the tables.
measure() {
  status=$(ctl "$1" endpoint status --write-out=json 2>/dev/null) || return
  size[$1]=$(field dbSize) in_use[$1]=$(field dbSizeInUse)
  quota[$1]=$(field dbSizeQuota) || quota[$1]=$QUOTA # etcd 3.5 does not say
}

# Sorts the members into $working, with the leader last, and $away. Sets $alarms.
survey() {
  local members name url leader=()
  working=() away=()
  members=$(etcdctl --endpoints="$LOCAL" member list 2>/dev/null) ||
    refuse "This member is not part of a quorum."
  while IFS='|' read -r _ _ name _ url _; do
    name=${name:-"a new member"}
    urls[$name]=${url%%,*}
    if ! { [[ $url ]] && works "$name" && measure "$name"; }; then
      away+=("$name")
    elif [[ $(field leader) == "$(field member_id)" ]]; then
      leader+=("$name")
    else
      working+=("$name")
    fi
  done <<<"${members//, /|}"
  working+=("${leader[@]}")
  alarms=$(ctl "$NAME" alarm list)
  # Disarming ends every alarm.
  [[ $alarms != *CORRUPT* ]] || refuse "etcd has found a member with other data. \`kubegen status\` tells more."
}

is_tight() {
  local name
  for name in "${working[@]}"; do
    ! is_above "$name" "$TIGHT_PERCENT" || return 0
  done
  [[ $alarms ]]
}

# The API server does this every five minutes, but it needs a write for that.
drop_history() {
  local name said before
  measure "$NAME"
  said=$(ctl "$NAME" --command-timeout=30m compaction --physical "$(field revision)" 2>&1) ||
    [[ $said == *"has been compacted"* ]] || refuse "${said##*$'\n'}"
  # That has waited for this member alone.
  for name in "${working[@]}"; do
    before=$((in_use[$name] + 1))
    while ((in_use[$name] < before)); do
      before=${in_use[$name]}
      sleep 0.5
      measure "$name"
    done
  done
  echo "Dropped etcd's history, since the quota is near."
}

frees_enough() {
  local free=$((size[$1] - in_use[$1]))
  ((free * 20 >= quota[$1])) && { ((free * 2 >= size[$1])) || is_above "$1" "$TIGHT_PERCENT"; }
}

defragment() {
  local said before=${size[$1]} tries=0
  said=$(ctl "$1" --command-timeout=30m defrag 2>&1) || refuse "Cannot defragment $1: ${said##*$'\n'}"
  until works "$1" && measure "$1"; do
    ((++tries < 30)) || refuse "$1 does not work after its defragmentation, so the others are left as they are."
    sleep 1
  done
  echo "$1: $(mebibytes "$before") before, $(mebibytes "${size[$1]}") now"
}

disarm() {
  local name
  [[ $alarms ]] || return 0
  for name in "${working[@]}"; do
    ! is_above "$name" "$DISARM_PERCENT" ||
      refuse "$name still holds $(mebibytes "${size[$name]}") of $(mebibytes "${quota[$name]}"), so writes stay off."
  done
  ctl "$NAME" alarm disarm >/dev/null
  echo "The alarm is disarmed, and etcd takes writes again."
}

is_first() { [[ $(printf '%s\n' "${!urls[@]}" | LC_ALL=C sort | head -n 1) == "$NAME" ]]; }

# Every member's timer runs this, and the first by name does the work. Each operator takes that member's lock too,
# so it serves the whole cluster.
scheduled() {
  local name
  survey
  is_first || { echo "The first member by name does this for all." && return; }
  exec 9>>"$LOCK"
  flock --wait 7200 9 || refuse "An operator has held the cluster's lock for two hours."
  echo "the schedule in etcd.defragment" >"$LOCK"
  survey
  ((${#away[@]} == 0)) || refuse "Not all members work (${away[*]}), so none is held up."
  if is_tight; then drop_history; fi
  for name in "${working[@]}"; do
    if [[ $alarms ]] || frees_enough "$name"; then defragment "$name"; else echo "$name: too little to free"; fi
  done
  disarm
}

case ${1-} in
  scheduled) scheduled ;;
  prepare) survey; if is_tight; then drop_history; fi ;;
  order) survey; printf '%s\n' "${working[@]}" ;;
  member) survey; [[ ${size[$2]-} ]] || refuse "$2 no longer works."; defragment "$2" ;;
  disarm) survey; disarm ;;
  *)
    echo "usage: kubegen-defragment scheduled | prepare | order | member NAME | disarm" >&2
    exit 2
    ;;
esac
