# shellcheck shell=bash
# Prints one line for each of this node's services that does not work, and exits with 1 if there is any.

status=0
problem() {
  echo "$1"
  status=1
}

read -ra units <<<"$MORE_UNITS $(systemctl show --value --property=Wants kubernetes.target)"
for unit in "${units[@]}"; do
  [[ $unit == *.service ]] || continue
  state=$(systemctl show --property=Type,ActiveState,SubState "$unit")
  case $state in
    *=failed* | *=auto-restart*) problem "${unit%.service} has failed" ;;
    *Type=oneshot* | *ActiveState=active*) ;;
    *) problem "${unit%.service} is not running" ;;
  esac
done

# A unit also counts as running while it waits for the API. These ports have self-signed certificates.
while read -r name url; do
  [[ -z $name ]] || curl --silent --fail --globoff --insecure --noproxy '*' --max-time 5 --output /dev/null "$url" ||
    problem "$name does not answer"
done <<<"$PROBES"

for check in $CHECKS; do
  said=$("$check")
  [[ -z $said ]] || problem "$said"
done

exit "$status"
