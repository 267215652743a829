# shellcheck shell=bash
# Names this machine's boot loader, if that can start a system once and then return to its default.

if grep -qs '"org.nixos.systemd-boot"' /run/current-system/boot.json; then
  variables=/sys/firmware/efi/efivars
  if [[ -w $variables ]] && compgen -G "$variables/LoaderInfo-*" >/dev/null; then echo systemd-boot; fi
elif grep -qsF -e "init=$(readlink -e /run/current-system)/" -e "init=$(readlink -e /run/booted-system)/" /boot/grub/grub.cfg; then
  # GRUB forgets the choice by writing to its own folder, which it can do only on a plain partition.
  read -r type device < <(findmnt --noheadings --output=FSTYPE,SOURCE --target /boot/grub | tail -n 1)
  if [[ $type =~ ^(ext.|vfat|xfs)$ && $(lsblk --noheadings --nodeps --output=TYPE "$device") =~ ^(part|disk)$ ]]; then
    echo grub
  fi
fi
