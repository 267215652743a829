# One layout for BIOS and UEFI alike. The cluster's state is on the data volume, where there is one.
#
#                      system partition   data volume
#   plain root         /                  /var/lib
#   wiped root (tmpfs) /nix               the persistent root, which is otherwise a folder beside the store
{ config, options, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (config.kubegen) persistence;
  inherit (config.disko) devices rootMountPoint;
  cfg = config.kubegen.machine;

  wiped = persistence.enable;
  hasVolume = cfg.dataVolume;
  hasBIOS = pkgs.stdenv.hostPlatform.isx86;
  state = if wiped then persistence.root else "/var/lib";
  # The name tells the layouts apart, so that no machine is switched from one to the other.
  main = if wiped then "nix" else "root";
  besideStore = "/nix/persist";
  bound = wiped && !hasVolume && !lib.hasPrefix "/nix/" state;

  unknown = "/dev/disk/by-id/chosen-by-kubegen-install";
  ext4 = mountpoint: { type = "filesystem"; format = "ext4"; inherit mountpoint; };
in
{
  options.kubegen.machine = {
    disk = mkOption {
      type = types.str;
      default = unknown;
      example = "/dev/nvme0n1";
      description = "The system's disk, which an installation erases.";
    };
    dataDisk = mkOption {
      type = types.str;
      default = "${unknown}-data";
      example = "/dev/vdb";
      description = "The data volume, which an installation formats only if it is blank.";
    };
  };

  config = lib.mkMerge [
    {
      disko.devices.disk.system = {
        type = "disk";
        device = cfg.disk;
        content.type = "gpt";
        content.partitions = lib.optionalAttrs hasBIOS { bios = { type = "EF02"; size = "1M"; }; } // {
          boot = {
            type = "EF00";
            size = "1G";
            content = { type = "filesystem"; format = "vfat"; mountpoint = "/boot"; mountOptions = [ "umask=0077" ]; };
          };
          ${main} = {
            size = "100%";
            content = ext4 (if wiped then "/nix" else "/") // {
              # disko mounts in the order of the names, which need not put /nix before the persistent root.
              postMountHook = lib.optionalString bound ''
                mkdir -p "${rootMountPoint}${besideStore}" "${rootMountPoint}${state}"
                mount --bind "${rootMountPoint}${besideStore}" "${rootMountPoint}${state}"
              '';
            };
          };
        };
      };

      # At the path that all firmware tries, since an installer booted by BIOS can write no EFI variable.
      boot.loader.grub = {
        efiSupport = lib.mkDefault true;
        efiInstallAsRemovable = lib.mkDefault true;
        devices = lib.mkIf (!hasBIOS) [ "nodev" ];
        configurationLimit = lib.mkDefault 8;
      };

      system.preSwitchChecks.kubegen-disks = lib.concatMapStrings
        (device: ''
          if [ ! -e ${lib.escapeShellArg device} ]; then
            echo "This system would not boot here: the machine lacks ${device}. It needs 'kubegen install'." >&2
            exit 1
          fi
        '')
        ([ devices.disk.system.content.partitions.${main}.device ] ++ lib.optional hasVolume cfg.dataDisk);
    }

    (lib.mkIf hasVolume {
      # Without a partition table, the file system grows with the volume.
      disko.devices.disk.data = { type = "disk"; device = cfg.dataDisk; destroy = false; content = ext4 state; };
      fileSystems.${state} = { neededForBoot = true; autoResize = true; };

      # k3s refuses a node that comes back without its password, the one part of its state under /etc.
      systemd.tmpfiles.rules = lib.mkIf (config.services.k3s.enable && !wiped) [
        "d /var/lib/rancher/node 0700"
        "L /etc/rancher/node - - - - /var/lib/rancher/node"
      ];
    })

    (lib.mkIf wiped {
      disko.devices.nodev."/" = { fsType = "tmpfs"; mountOptions = [ "mode=755" "size=25%" ]; };
    })

    (lib.mkIf bound {
      fileSystems.${state} = { device = besideStore; fsType = "none"; options = [ "bind" ]; depends = [ "/nix" ]; neededForBoot = true; };
    })

    (lib.optionalAttrs (options.environment ? persistence) {
      environment.persistence = lib.mkIf wiped {
        ${state} = { directories = [ "/var/lib/nixos" "/var/lib/systemd" "/var/log" ]; files = [ "/etc/machine-id" ]; };
      };
    })
  ];
}
