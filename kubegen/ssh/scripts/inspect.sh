# shellcheck shell=bash
# Reports what a system would change on this machine, and changes nothing.
# The arguments are that system, which is in the store; how many generations systemd-boot keeps, or 0 for all;
# and the key files that are about to change.

new=$1 limit=$2 old=/run/current-system
shift 2

if ! plan=$("$new/bin/switch-to-configuration" dry-activate 2>&1 </dev/null); then
  echo "$plan" >&2
  echo "the new system's pre-switch checks fail on this machine" >&2
  exit 1
fi

# NixOS does not name the units that it starts for the first time, or those that the first switch after a boot starts.
added() {
  for link in "$new"/etc/systemd/system/*.{wants,requires}/*; do
    [[ -e $link && (! -e $old/${link#"$new"/} || $link == */sysinit-reactivation.target.*) ]] || continue
    systemctl is-active --quiet "${link##*/}" || echo "${link##*/}"
  done
}

# A service holds a copy of each key file that it was started with. That of one which has exited is kept for it.
rekeyed() {
  for file; do
    for copy in /run/{,kubegen-}credentials/*.service/"${file//\//-}"; do
      [[ ! -e $copy ]] || basename "${copy%/*}"
    done
  done
}

# For each running unit, those that stop and restart with it.
followers() {
  systemctl show --state=active --property=Id,RequiredBy,RequisiteOf,BoundBy,ConsistsOf '*'
}

# A boot loader keeps its own copies of kernels and initrds, named after their store paths, if /boot is a file
# system of its own. Prints the bytes that it needs, those that it has, and those that systemd-boot would free.
boot_room() {
  local part file kept needed=0 freed=0
  [[ -d /boot/kernels || -d /boot/EFI/nixos ]] || return 0
  for part in kernel initrd; do
    file=$(readlink -e "$new/$part") || continue
    [[ $file -ef $old/$part || $(find /boot -name "${file:11:32}-*" -print -quit) ]] || ((needed += $(stat -c %s "$file")))
  done
  kept=$(printf '%s\n' /nix/var/nix/profiles/system-*-link | sort -V | tail -n $((limit ? limit - 1 : 99999)) |
    while read -r system; do readlink -e "$system"/{kernel,initrd}; done)
  for file in /boot/EFI/nixos/*; do
    part=${file##*/}
    [[ ! -f $file || $kept == *"/${part:0:32}-"* ]] || ((freed += $(stat -c %s "$file")))
  done
  echo "$needed" "$(df --block-size=1 --output=avail /boot | tail -n 1)" "$freed"
}

report plan echo "$plan"
report added added
report rekeyed rekeyed "$@"
report followers followers
report packages nix --extra-experimental-features nix-command store diff-closures "$(readlink -e $old)" "$new"
report unloaded unloaded "$new"
report boot-room boot_room
report running-dbus systemctl show --value --property=Id dbus.service
report new-broker ls "$new/etc/systemd/system/dbus-broker.service"
report facts cat "$new/etc/kubegen/node"
report os-release cat "$new/etc/os-release"
for file in switch-inhibitors init-interface-version; do
  report "old-$file" cat "$old/$file"
  report "new-$file" cat "$new/$file"
done
