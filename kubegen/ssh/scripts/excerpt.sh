# shellcheck shell=bash
# Prints the last lines that each unit which does not work has written.

{
  failing
  /run/current-system/sw/bin/kubegen-health 2>/dev/null | sed 's/ .*/.service/' || true
} | sort -u | while read -r unit; do
  [[ $unit != kubelet.service || ! -e /etc/systemd/system/k3s.service ]] || unit=k3s.service
  echo "The last lines of $unit:"
  journalctl --boot --no-pager --quiet --output=cat --lines=12 --unit="$unit" | cut -c -300 | sed 's/^/  /'
done
