# Describes a machine that is about to be installed, in parts that each end with a NUL. It changes nothing.
# The argument is the folder in which the node keeps its SSH host keys.

part() {
  "$@"
  printf '\0'
}
first_of() {
  for file; do
    if [[ -s $file ]]; then
      cat "$file"
      return
    fi
  done
}
disk_links() {
  for link in /dev/disk/by-{id,path}/*; do
    [[ ! -L $link ]] || echo "$(readlink -f "$link") $link"
  done
}

part uname -m
part lsblk --json --bytes --paths --output NAME,TYPE,SIZE,RO,MODEL,SERIAL,FSTYPE,LABEL
part disk_links
part ip -json -details address
part ip -json -4 route show default
part ip -json -6 route show default
part first_of /run/systemd/resolve/resolv.conf /etc/resolv.conf
for type in ed25519 ecdsa rsa; do
  part first_of {"$1",/etc/ssh}/ssh_host_"$type"_key
done
