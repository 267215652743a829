# shellcheck shell=bash
# Keeps one family's routes in place. A link that goes down, or a network manager, may drop them at any time.

family=$1 address=$2 named_interface=$3 services=$4 routes=$5
protocol=107 # marks the routes as ours; no routing daemon uses the number

ours() { ip "$family" route show protocol "$protocol"; }

install() {
  local interface range gateway
  read -r _ interface _ < <(ip -oneline address show to "$address" -tentative) || {
    echo "Waiting for this host to have the address $address."
    return 1
  }
  local -A wanted=(["$services"]=1)
  local common="dev ${named_interface:-$interface} src $address protocol $protocol"
  {
    # Without some route there, the host's own connections to a Service fail before they are translated.
    echo "route replace $services $common"
    while read -r range gateway; do
      wanted[$range]=1
      echo "route replace $range via $gateway $common onlink"
    done <"$routes"
    while read -r range _; do
      [[ ${wanted[$range]-} ]] || echo "route delete $range protocol $protocol"
    done < <(ours)
  } | ip "$family" -force -batch -
}

installed=unknown
while true; do
  if [[ $(ours) != "$installed" ]] && install; then
    installed=$(ours)
  fi
  sleep 3
done
