# shellcheck shell=bash
# Lists the parts of the system in the argument that only a reboot would load.

for part in kernel initrd kernel-modules; do
  [[ ! -e $1/$part || $1/$part -ef /run/booted-system/$part ]] || echo "$part"
done
if [[ -e $1/kernel-params && $(<"$1/kernel-params") != "$(cat /run/booted-system/kernel-params)" ]]; then
  echo kernel-params
fi
