# shellcheck shell=bash
# Has the boot loader in the first argument start a system at the next boot only. NixOS must have made an entry for
# that system, which is the second argument. The third is added to its kernel's parameters.
# With no system, the choice is withdrawn.

loader=$1 system=${2-} parameters=${3-} name=kubegen-trial

if [[ $loader == systemd-boot ]]; then
  entries=$(bootctl --print-boot-path)/loader/entries
  rm -f "$entries/$name.conf"
  if [[ $system ]]; then
    entry=$(grep -lF "init=$system/init" "$entries"/nixos*.conf | head -n 1)
    [[ $entry ]] && sed "/^options /s|\$| $parameters|" "$entry" >"$entries/$name.conf" || return
  fi
  bootctl set-oneshot "${system:+$name.conf}"
else
  cd /boot/grub || return
  if [[ $system ]]; then
    # A copy of its entry, outside the submenu that a password may guard.
    entry=$(awk -v init="init=$system/init" -v more="$parameters" '
      /^menuentry / { body = ""; next }
      /^}/ && found { print body; exit }
      index($0, init) { found = 1; $0 = $0 " " more }
      !/savedefault/ { body = body "\n" $0 }' grub.cfg)
    [[ $entry ]] && printf 'set fallback=0\nmenuentry %s --unrestricted {%s\n}\n' $name "$entry" >>grub.cfg || return
  fi
  # Not every host has grub-editenv. This file must be 1024 bytes long.
  {
    echo '# GRUB Environment Block'
    grep -sv '^#\|^next_entry=' grubenv
    [[ -z $system ]] || echo "next_entry=$name"
    printf '#%.0s' {1..1024}
  } | head -c 1024 >grubenv.next && mv grubenv.next grubenv
fi && sync
