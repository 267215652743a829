# Starts or stops those of the units that this machine has, one after the other.

for unit in "${@:2}"; do
  if systemctl cat "$unit" &>/dev/null; then systemctl "$1" "$unit"; fi
done
