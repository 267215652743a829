# Prints a line if the address $2 answers ARP or NDP on the interface that has the address $1.

read -r _ interface _ < <(ip -oneline address show to "$1")
answered() { ip neighbour show to "$1" dev "$interface" | grep lladdr; }

! answered "$2" || exit 0
ip neighbour replace "$2" dev "$interface" use nud none
for _ in {1..15}; do
  ! answered "$2" || exit 0
  sleep 0.2
done
