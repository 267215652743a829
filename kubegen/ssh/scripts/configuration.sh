# Reports how this machine's system is built, with the files in a tar archive. It changes nothing.

folder=/etc/nixos
# nixos-rebuild prefers a flake, and follows a link to it.
[[ ! -e $folder/flake.nix ]] || folder=$(dirname "$(readlink -e $folder/flake.nix)")

if [[ -e $folder/flake.nix || -e $folder/configuration.nix ]]; then
  printf 'archive '
  tar -c -C "$folder" --dereference --hard-dereference --exclude-vcs --exclude={result,'result-*',.direnv} . | base64 --wrap=0
  echo
fi
# NixOS points this path at a flake's own nixpkgs.
if grep -qs 'nixpkgs=flake:nixpkgs' /etc/set-environment; then echo "from-flake"; fi
if [[ -e $folder/system.nix && ! -e $folder/flake.nix ]]; then echo "system-nix"; fi

# What the running system has: its mount points, its timers, and the services that keep running.
printf 'parts '
[[ ! -e /etc/fstab ]] || while read -r device point _; do
  [[ $device == \#* || $point != /* ]] || printf '%s ' "$point"
done </etc/fstab
for link in /etc/systemd/system/{timers.target.wants/*.timer,multi-user.target.wants/*.service}; do
  unit=${link##*/}
  [[ -e $link && $unit != systemd-* ]] || continue
  [[ $unit == *.service && $(systemctl show --value --property=MainPID "$unit") == 0 ]] || printf '%s ' "$unit"
done
echo
