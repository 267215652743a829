# shellcheck shell=bash
# Keeps one family's routes in place. A link that goes down, or a network manager, may drop them at any time.
# Each line of $peers has a node's pod range, its address, and the MAC address of its tunnel.

family=$1 address=$2 named_interface=$3 services=$4 peers=$5
own_range=${6-} mac=${7-} port=${8-} overhead=${9-} link_mtu=${10-} # only with a tunnel
protocol=107 # marks the routes as ours; no routing daemon uses the number
tunnel=kubegen${family#-}

ours() { ip "$family" route show protocol "$protocol"; }

# The nodes that this host reaches through a router, or over something other than Ethernet.
distant() {
  local peer word device
  [[ $own_range ]] || return 0
  while read -r _ peer _; do echo "route get $peer"; done <"$peers" |
    { ip "$family" -oneline -force -batch - 2>/dev/null || true; } | sed 's/ from :: / /' |
    while read -r peer word device _; do
      [[ $word == dev && $(<"/sys/class/net/$device/type") == 1 ]] || echo "$peer"
    done
}

# Each end is the first address of its node's pod range, which no pod gets.
make_tunnel() {
  local mtu=${link_mtu:-$(<"/sys/class/net/$1/mtu")}
  ((mtu < 65536)) || mtu=1500 # the address is on the loopback interface
  [[ $(ip -details link show "$tunnel" 2>/dev/null) == *"$mac"* ]] || {
    ip link delete "$tunnel" 2>/dev/null || true
    ip link add "$tunnel" address "$mac" type vxlan id "${family#-}" dstport "$port" local "$address" nolearning
    # Some kernels and virtual cards get the outer checksum wrong.
    ethtool --offload "$tunnel" tx-checksum-ip-generic off >/dev/null || true
  }
  ip link set "$tunnel" mtu $((mtu - overhead)) up
  # shellcheck disable=SC2046 # IPv4 takes no such flag
  ip address replace "${own_range%/*}" dev "$tunnel" $([[ $family == -4 ]] || echo nodad)
}

install() {
  local interface range peer peer_mac
  read -r _ interface _ < <(ip -oneline address show to "$address" -tentative) || {
    echo "Waiting for this host to have the address $address."
    return 1
  }
  interface=${named_interface:-$interface}
  local -A wanted=(["$services"]=1) far=()
  for peer in $1; do far[$peer]=1; done
  if [[ $own_range ]]; then
    make_tunnel "$interface" || return
    while read -r _ peer peer_mac; do
      [[ -z ${far[$peer]-} ]] || echo "fdb replace $peer_mac dev $tunnel dst $peer self permanent"
    done <"$peers" | bridge -batch - || return
  elif [[ -e /sys/class/net/$tunnel ]]; then
    ip link delete "$tunnel"
  fi
  local common="dev $interface src $address protocol $protocol"
  {
    # Without some route there, the host's own connections to a Service fail before they are translated.
    echo "route replace $services $common"
    while read -r range peer peer_mac; do
      wanted[$range]=1
      if [[ ${far[$peer]-} ]]; then
        # With the node's own address as the source, the peer would answer through the router.
        echo "neighbour replace ${range%/*} lladdr $peer_mac dev $tunnel nud permanent"
        echo "route replace $range via ${range%/*} dev $tunnel src ${own_range%/*} protocol $protocol onlink"
      else
        echo "route replace $range via $peer $common onlink"
      fi
    done <"$peers"
    while read -r range _; do
      [[ ${wanted[$range]-} ]] || echo "route delete $range protocol $protocol"
    done < <(ours)
  } | ip "$family" -force -batch -
}

installed=unknown
while true; do
  beyond=$(distant)
  if [[ $beyond$(ours) != "$installed" ]] && install "$beyond"; then
    installed=$beyond$(ours)
  fi
  sleep 3
done
