# Describes the partitions' labels, the firmware and LVM's groups.
lsblk --json --paths --output NAME,PARTLABEL,FSTYPE,LABEL,UUID
printf '\0'
ls /sys/firmware || true
printf '\0'
PATH=$PATH:/usr/sbin:/sbin pvs --noheadings --options pv_uuid,vg_name 2>/dev/null || true
