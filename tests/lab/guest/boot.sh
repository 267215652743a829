#!/usr/bin/env bash
# PID 1 of a node's new namespaces: plug in the link, mount a root, activate the system, become systemd.
# shellcheck disable=SC2154 # node.py passes the settings in the environment.
set -euo pipefail

read -r pid _ </proc/self/stat
echo "$pid" >"$folder/pid"

ip link add eth1 address "$mac" type veth peer name "$port" netns "$outside"
nsenter --net="$outside" ip link set "$port" master "$bridge" up
ip -batch - <<<"$link"

root=$folder/root
mkdir -p "$root" "$folder/upper" "$folder/work"
mount -t overlay overlay -o "lowerdir=$tree,upperdir=$folder/upper,workdir=$folder/work" "$root"

attach() {
  mkdir -p "$root$1"
  mount "${@:2}" "$root$1"
}

attach /opt/lab --bind -o ro "$(dirname "$0")"
attach /run -t tmpfs -o mode=755 tmpfs
# /var is among the disks because containerd cannot put its own overlays on an overlay.
for disk in $disks; do
  mkdir -p "$folder/disks$disk"
  attach "$disk" --bind "$folder/disks$disk"
done
attach /nix/store --bind -o ro "$root/nix/store"

attach /dev -t tmpfs -o mode=755 tmpfs
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
attach /dev/pts -t devpts -o newinstance,ptmxmode=666 devpts
attach /dev/shm -t tmpfs tmpfs
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"
ln -s null "$root/dev/kmsg"

# Only network sysctls are the node's own. Those that the kubelet insists on setting are plain files.
attach /proc -t proc proc
attach /proc/sys --bind -o ro "$root/proc/sys"
attach /proc/sys/net --bind /proc/sys/net
for name in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
  cat "/proc/sys/$name" >"$root/run/.${name##*/}"
  mount --bind "$root/run/.${name##*/}" "$root/proc/sys/$name"
done

cat /proc/sys/kernel/random/uuid >"$root/run/.boot_id"
mount --bind "$root/run/.boot_id" "$root/proc/sys/kernel/random/boot_id"
echo "$link" >"$root/run/link"

attach /sys -t sysfs -o ro sysfs
legacy=0
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  attach /sys/fs/cgroup -t cgroup2 cgroup2
else
  legacy=1
  attach /sys/fs/cgroup -t tmpfs -o mode=755 tmpfs
  while IFS=: read -r _ controllers _; do
    case $controllers in
      "") attach /sys/fs/cgroup/unified -t cgroup2 cgroup2 ;;
      name=*) attach "/sys/fs/cgroup/${controllers#name=}" -t cgroup -o "none,$controllers" cgroup ;;
      # Hidden from systemd, which would move a pod's first container out of the group where runc looks for it.
      devices) attach /sys/fs/cgroup/devices-for-runc -t cgroup -o devices cgroup ;;
      *) attach "/sys/fs/cgroup/$controllers" -t cgroup -o "$controllers" cgroup ;;
    esac
  done </proc/self/cgroup
  mount -o remount,bind,ro "$root/sys/fs/cgroup"
fi

cd "$root"
mkdir -p .host
pivot_root . .host
hash -r
umount --lazy /.host
mount --make-rshared /

# Debian's own services, their users and settings, and what would act on the machine's kernel or devices.
rm -rf /usr/lib/systemd/system/{haproxy,keepalived,nftables,ssh,sshd-keygen}.* \
  /usr/lib/systemd/system/systemd-{sysctl,modules-load,binfmt,random-seed,firstboot,pstore}.service \
  /usr/lib/systemd/system/{dev,sys,proc}-*mount /usr/lib/systemd/system/{*getty*,modprobe@.service} \
  /usr/lib/systemd/system-generators/* /usr/lib/systemd/system/ldconfig.service /usr/lib/tmpfiles.d/haproxy.conf
if [ ! -e /etc/NIXOS ]; then
  rm -rf /etc/{cni,hostname,systemd/system} /etc/ssh/ssh_host_*
  sed -i '/^haproxy:/d' /etc/{passwd,group,shadow,gshadow}
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
  touch /etc/NIXOS
fi
mkdir -p /etc/systemd/journald.conf.d /run/sshd /var/log/journal
printf '[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\n' >/etc/systemd/journald.conf.d/lab.conf
echo "nameserver $nameserver" >/etc/resolv.conf
echo PATH=/run/current-system/sw/bin >/etc/environment

python3 -B /opt/lab/activate.py "$(cat /boot/system)"
exec env -i container=lab SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=$legacy /usr/lib/systemd/systemd --unit=multi-user.target
