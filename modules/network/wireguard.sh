# shellcheck shell=bash
# $KEYS has a slot, 0 or 1, and its private key on each line. The first is the one in use.
# $PUBLIC_KEYS has a slot, a node and its key. $PEERS has a node, its endpoint up to the port, its addresses and pod ranges.
# $FAMILIES has this node's address, its pod range and the cluster's.

table=107

drop_link() { [[ ! -e /sys/class/net/$1 ]] || ip link delete "$1"; }

configuration() {
  printf '[Interface]\nPrivateKey = %s\nListenPort = %s\n' "$2" $((FIRST_PORT + $1))
  awk -v slot="$1" -v port=$((FIRST_PORT + $1)) '
    FILENAME == ARGV[1] { if ($1 == slot) key[$2] = $3; next }
    $1 in key { printf "[Peer]\nPublicKey = %s\nEndpoint = %s%s\nAllowedIPs = %s,%s\n", key[$1], $2, port, $3, $4 }
  ' "$PUBLIC_KEYS" "$PEERS"
}

# Sessions with the peers that stay are kept.
make_link() {
  local link=kubegen-wg$1 mtu
  mtu=$("$LINK_MTU") || return
  [[ -e /sys/class/net/$link ]] || ip link add "$link" type wireguard || return
  wg syncconf "$link" <(configuration "$@") || return
  # During a rotation, answers come in on the other interface. The kernel's check is loose only on one with an address.
  echo 2 >"/proc/sys/net/ipv4/conf/$link/rp_filter"
  ip address replace "127.0.0.$table/32" dev "$link" || return
  ip link set "$link" mtu $((mtu - OVERHEAD)) up
}

# WireGuard's own packets go to the peers' addresses too, so only pods get routes to those.
route() {
  local address own all family
  while read -r address own all && [[ $address ]]; do
    [[ $address == *:* ]] && family=-6 || family=-4
    [[ $(ip "$family" rule show priority "$table") ]] || ip "$family" rule add priority "$table" from "$own" table "$table" || return
    ip "$family" route replace "$all" dev "$1" src "$address" || return
  done <<<"$FAMILIES"
  cut -d ' ' -f 3 "$PEERS" | tr , '\n' | awk -v rest="dev $1 table $table" '{ print "route replace", $1, rest }' | ip -batch -
  # Those of nodes that have left would lead nowhere.
  for family in -4 -6; do
    ip "$family" route show table "$table" 2>/dev/null | awk -v table="$table" '
      FILENAME == ARGV[1] { split($3, each, ","); known[each[1]]; known[each[2]]; next }
      !($1 in known) { print "route delete", $1, "table", table }
    ' "$PEERS" - | ip -batch - || true
  done
}

install() {
  local slot key slots=()
  while read -r slot key; do
    make_link "$slot" "$key" || return
    slots+=("$slot")
  done <"$KEYS"
  route "kubegen-wg${slots[0]}" || return
  ((${#slots[@]} == 2)) || drop_link "kubegen-wg$((1 - slots[0]))"
}

state() {
  wg show interfaces
  for family in -4 -6; do
    ip "$family" rule show priority "$table"
    ip "$family" route show table all | awk '/ dev kubegen-wg/'
  done
}

if [[ $1 == remove ]]; then
  for family in -4 -6; do ip "$family" rule delete priority "$table" 2>/dev/null || true; done
  for slot in 0 1; do drop_link "kubegen-wg$slot"; done
  exit
fi

# An address that goes away for a moment takes its routes along.
installed=unknown
while true; do
  if [[ $(state) != "$installed" ]] && install; then installed=$(state); fi
  sleep 3
done
