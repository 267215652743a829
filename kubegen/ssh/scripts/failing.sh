# shellcheck shell=bash
# Lists the units that have failed, or wait to be restarted after failing.

systemctl list-units --plain --no-legend --state=failed,auto-restart | while read -r unit _ state _; do
  [[ $state != failed && $(systemctl show --value --property=ExecMainStatus -- "$unit") == 0 ]] || echo "$unit"
done
