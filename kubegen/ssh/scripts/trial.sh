# shellcheck shell=bash
# Tries a system on this machine. Unless it is told to keep that system, the machine goes back by itself.
# This file is stored beside the trial's state and runs as a unit of its own, so it needs neither the operator nor the network.
#
#   prepare TERMS...   root both systems, and note the keys; nothing changes yet
#   begin              start the trial
#   resume             go on with one that has rebooted the machine
#   commit             after that reboot, and before the cluster's services: give up the way back, if there may be none
#   poll LINES         show that the operator is alive; report the phase, and the log after that many lines
#   decide VERDICT     `keep` or `undo`; the first verdict stands
#   reached            show that the machine accepts new connections again
#
# Phases: activating or booting, then trying, then keeping, or undoing and perhaps listening and returning;
# in the end kept, undone or left.

set -u
dir=${0%/*}
cd "$dir" || exit
# Whatever the new system breaks, the old one's programs stay.
export HOME=/root PATH=$dir/old/sw/bin:/run/current-system/sw/bin
# shellcheck source=/dev/null
[[ ! -e terms ]] || source ./terms
# NixOS gives each profile's systems entries in the boot menu.
entries=/nix/var/nix/profiles/system-profiles/kubegen_

# kubegen-apply reads it too, and deletes nothing during a trial.
phase() { echo "$1" >phase.next && chmod a+rX . phase.next && sync phase.next && mv phase.next phase; }
boot_id() { cat /proc/sys/kernel/random/boot_id; }
runs() { [[ /run/current-system -ef $1 ]]; }
active() { systemctl is-active --quiet kubegen-trial.service; }
detached() { systemd-run --quiet --collect --unit=kubegen-trial "${@:2}" "$(readlink old)/sw/bin/bash" "$dir/trial.sh" "$1"; }
logged() { "$@" >>log 2>&1 </dev/null; }
switch() { logged timeout "$LIMIT" "$(readlink -e "$1")/bin/switch-to-configuration" "$2"; }
profile() { logged nix-env --profile "$PROFILE" "$@"; }
generation() { readlink "$PROFILE" | sed -E 's/.*-([0-9]+)-link$/\1/'; }

# Whether the machine has all that the operator came in by. A firewall may still keep them out.
connected() {
  local client address port
  read -r client _ address port <<<"$CONNECTION"
  [[ -z $client ]] || {
    [[ $(ip -oneline address show to "${address%\%*}") && $(ss -Hltn "sport = :$port") ]] && ip route get "${client%\%*}" >/dev/null
  }
}

prepare() {
  set -e
  if active; then echo "it is still testing a new system" >&2 && exit 1; fi
  rm -f alive committed fallback installed last-lines log phase reached reason verdict /run/kubegen-operator.lock
  for term in "$@" "BOOT_ID=$(boot_id)" "FAILED_BEFORE=$(failing)" "CONNECTION=${SSH_CONNECTION-}"; do
    printf 'export %q\n' "$term"
  done >terms
  # shellcheck source=/dev/null
  source ./terms
  mkdir -p "${PROFILE%/*}"
  echo "BEFORE=$(generation)" >>terms
  ln -sfn "$(readlink -e /run/current-system)" old
  ln -sfn "$NEW" new
  rm -rf "$KEY_DIR/.before"
  [[ ! -d $KEY_DIR/.current ]] || cp -al "$KEY_DIR/.current/" "$KEY_DIR/.before"
}

# The new system boots next, and after that one whose kernel has booted here before.
offer() {
  local fallback=$PROFILE deadline
  [[ -e $PROFILE && -z $(unloaded "$PROFILE") ]] || fallback=/run/booted-system
  ln -sfn "$(readlink -e "$fallback")" fallback
  mkdir -p "${entries%/*}"
  # A kernel that panics, and an initrd that fails or hangs, restart the machine.
  deadline=$(printf '[Unit]\nJobTimeoutSec=%s\nJobTimeoutAction=reboot-force' "$TIMEOUT" | base64 --wrap=0)
  logged nix-env --profile "${entries}fallback" --set "$(readlink fallback)" &&
    logged nix-env --profile "${entries}trial" --set "$NEW" &&
    NIXOS_NO_CHECK=1 switch fallback boot &&
    (logged boot_once "$LOADER" "$NEW" \
      "panic=10 boot.panic_on_fail systemd.set_credential_binary=systemd.unit-dropin.initrd.target:$deadline")
}

withdraw() {
  rm -f "$entries"{fallback,trial}{,-*-link}
  [[ ! -L fallback ]] || (logged boot_once "$LOADER")
}

# Makes the new system the one that boots.
install() {
  withdraw
  if [[ $GENERATION ]]; then profile --switch-generation "$GENERATION"; else profile --set "$NEW"; fi &&
    switch new boot && touch installed && return
  uninstall
  return 1
}

# The profile goes back even if the boot loader cannot be told.
uninstall() {
  local tried
  tried=$(generation)
  withdraw
  if [[ $BEFORE && $tried != "$BEFORE" ]]; then
    profile --switch-generation "$BEFORE" || return
    # So that no later rollback lands on it.
    [[ $GENERATION ]] || profile --delete-generations "$tried"
  elif [[ ! -L fallback ]]; then
    return 0
  fi
  NIXOS_NO_CHECK=1 switch "$PROFILE" boot && return
  logged echo "warning: the boot loader could not be set back. Mend it before the next reboot."
  return 1
}

# The new keys stay. But the old system may need files that the new set lacks.
restore_keys() (
  cd "$KEY_DIR/.before" 2>/dev/null || return 0
  while read -r sum file; do
    [[ ! -e $KEY_DIR/.current/$file ]] || continue
    cp -a --parents "$file" "$KEY_DIR/.current/" && echo "$sum  $file" >>"$KEY_DIR/.current/.sums"
    ln -sfn ".current/${file%%/*}" "$KEY_DIR/${file%%/*}"
  done <.sums
)

finish() {
  rm -rf "$KEY_DIR/.before" new fallback /run/kubegen-next
  phase "$1"
  echo "The trial has ended: $1."
  rm -f old
  exit 0
}

# Waits that many seconds for a file, and as long as the operator's polls go on if there is a third argument.
# It counts rounds, since the new system may set the clock.
await() {
  local left=$(($1 * 2))
  until [[ -L $2 || -e $2 ]]; do
    if [[ ${3-} && -e alive ]]; then rm alive && left=$((PATIENCE * 2)) && heard=$((heard + 1)); fi
    ((left-- > 0)) || return
    sleep 0.5
  done
}

fail() {
  ln -s undo verdict 2>/dev/null
  echo "$1" | tee reason
  excerpt >last-lines
  # Somebody else has switched the machine meanwhile, and knows better.
  runs new || runs old || finish left
  # A machine that has not taken up the new system has nothing to lose by going back.
  [[ $ON_FAILURE == undo || ($LOADER && ! -e committed) ]] || ! runs new || finish left
  phase undoing
  restore_keys
  if [[ $(boot_id) != "$BOOT_ID" ]]; then undo_boot; else undo_switch; fi
}

undo_switch() {
  uninstall
  [[ $HOW == live ]] || finish undone
  NIXOS_NO_CHECK=1 switch old test
  # An operator who has gone would not come back however well the machine works. One that was heard on the
  # new system has gone. So has one whose connection has closed, which frees this lock once the news gets through.
  if [[ $CONNECTION ]] && ! { [[ $silent ]] && connected; }; then
    { flock /run/kubegen-operator.lock true && connected && : >reached; } &
    phase listening
    await "$PATIENCE" reached || reboot_back
  fi
  if runs old; then finish undone; else finish left; fi
}

undo_boot() {
  if [[ -z $LOADER ]]; then
    uninstall || finish left
  elif connected && ! [[ fallback -ef $PROFILE ]] && { ! runs "$PROFILE" || [[ -z $(kubegen-health) ]]; }; then
    # The new kernel works, so the machine need not go back further than the default that it had.
    uninstall && rm fallback && runs "$PROFILE" && finish left
  fi
  reboot_back
}

reboot_back() {
  echo "BOOT_ID=$(boot_id)" >>terms
  phase returning
  exec systemctl reboot
}

# The machine has booted, and not the new system.
returned() {
  [[ $(<phase) != booting ]] || echo "it did not boot" | tee reason
  phase undoing
  restore_keys
  if [[ -L fallback ]]; then
    withdraw
    { runs "$PROFILE" || profile --set "$(readlink -e /run/current-system)"; } && NIXOS_NO_CHECK=1 switch "$PROFILE" boot
  else
    uninstall
  fi
  finish undone
}

activate() {
  local status=0 failed
  # Where there is no way back, a power cut must not be one either.
  if [[ $ON_FAILURE == commit ]]; then
    { switch new check && install; } || fail "it could not be made the boot default"
  fi
  switch new test || status=$?
  # The status 4 hides all else, and a unit whose reload fails stays active. So only the log tells of these.
  ! grep -qx 'Failed to run activate script' log || fail "its activation script failed"
  failed=$(sed -nE 's/^Failed to reload ([^ :]+)(:.*)?$/\1/p' log | xargs)
  [[ -z $failed ]] || fail "these units failed to reload: $failed"
  if ((status == 4)); then
    # Not this system's fault: units that had failed before, a wait for some unplugged link, and users' own units.
    failed=$(failing | grep -vxF "$FAILED_BEFORE" | grep -v -- '-wait-online\(@.*\)\?\.service$' | xargs)
    [[ -z $failed ]] || fail "these units failed: $failed"
    if [[ $(failing) ]] || grep -q '^warning: user activation for .* failed$' log; then status=0; fi
  fi
  ((status == 0)) || fail "switch-to-configuration ended with status $status"
  try "$PATIENCE"
}

reboot_into() {
  if [[ $LOADER ]]; then
    offer || fail "its boot loader could not be told to try it"
  else
    install || fail "it could not be made the boot default"
  fi
  phase booting
  exec systemctl reboot
}

booted() { try "$TIMEOUT"; }

commit() {
  [[ $LOADER && $ON_FAILURE == commit && ! -e committed ]] && runs new || return 0
  touch committed
  install
}

try() {
  phase trying
  # The first sign of life may be from before the switch.
  if ! await "$1" verdict patiently && ln -s undo verdict; then
    ((heard < 2)) || silent=yes
    fail "kubegen did not confirm it in time"
  fi
  [[ $(readlink verdict) == keep ]] || fail "kubegen's checks rejected it"
  phase keeping
  [[ -e installed ]] || install || fail "it could not be made the boot default"
  finish kept
}

resume() {
  [[ -e old && $(boot_id) != "$BOOT_ID" ]] && ! active || return 0
  if ! runs new; then
    detached returned
  elif [[ $HOW-$(cat phase 2>/dev/null) =~ ^boot-(booting|trying|undoing)$ ]]; then
    # It must also run on a machine that gets no further than its emergency shell.
    detached booted --property={DefaultDependencies=no,IgnoreOnIsolate=yes}
  else
    (finish left)
  fi || active
}

poll() {
  : >alive
  resume >/dev/null 2>&1
  report active systemctl is-active kubegen-trial.service
  report phase cat phase
  lines=$(wc --lines 2>/dev/null <log) || lines=0
  report lines echo "$lines"
  ((lines == $1)) || report log sed -n "$(($1 + 1)),${lines}p" log
  if [[ -e reason ]]; then
    report reason cat reason
    report excerpt cat last-lines
  fi
  report boot-id boot_id
}

heard=0 silent=''
case $1 in
  begin)
    phase activating
    if [[ $HOW == boot ]]; then detached reboot_into; else detached activate; fi
    ;;
  decide) ln -s "$2" verdict 2>/dev/null || true ;;
  reached) : >reached ;;
  prepare | resume | commit | poll | activate | reboot_into | booted | returned) "$@" ;;
esac
