# One layout for BIOS and UEFI alike. The cluster's state is on the data volume, where there is one.
#
#                      system partition   data volume
#   plain root         /                  /var/lib
#   wiped root (tmpfs) /nix               the persistent root, which is otherwise a folder beside the store
#
# With `ownDisks` the system's disk gets its content from the user, and own-disks.nix checks that.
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
  bound = wiped && !cfg.ownDisks && !hasVolume && !lib.hasPrefix "/nix/" state;

  # disko finds a partition by its label, on whichever disk, and formats none that has a file system.
  label = name: lib.mkDefault "${cfg.labelPrefix}${name}";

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
    diskId = mkOption {
      type = types.nullOr (types.strMatching "[0-9a-f]{8}");
      default = null;
      example = "5f0c19ab";
      description = "Part of the labels of the system's partitions, which tells them from an earlier installation's on another disk. It must stay as it was at the installation.";
    };
    labelPrefix = mkOption {
      type = types.str;
      default = "disk-system-${lib.optionalString (cfg.diskId != null) "${cfg.diskId}-"}";
      internal = true;
      readOnly = true;
      description = "How those labels start.";
    };
    dataDisk = mkOption {
      type = types.str;
      default = "${unknown}-data";
      example = "/dev/vdb";
      description = "The data volume, which an installation formats only if it is blank.";
    };
    neededDevices = mkOption {
      type = types.listOf types.str;
      default = [ ];
      internal = true;
      description = "A switch is refused on a machine that lacks one of these.";
    };
  };

  config = lib.mkMerge [
    {
      # At the path that all firmware tries, since an installer booted by BIOS can write no EFI variable.
      boot.loader.grub = {
        efiSupport = lib.mkDefault true;
        efiInstallAsRemovable = lib.mkDefault config.boot.loader.grub.efiSupport;
        devices = lib.mkIf (!hasBIOS) [ "nodev" ];
        configurationLimit = lib.mkDefault 8;
      };

      kubegen.machine.neededDevices = lib.mkAfter (lib.optional hasVolume cfg.dataDisk);
      system.preSwitchChecks.kubegen-disks = lib.concatMapStrings
        (device: ''
          if [ ! -e ${lib.escapeShellArg device} ]; then
            printf '%s\n' "This system would not boot here: the machine lacks ${lib.escape [ "\\" "\"" "$" "`" ] device}. It needs 'kubegen install NODE'." >&2
            exit 1
          fi
        '')
        (lib.unique cfg.neededDevices);
    }

    (lib.mkIf (!cfg.ownDisks) {
      disko.devices.disk.system = {
        type = "disk";
        device = cfg.disk;
        content.type = "gpt";
        content.partitions = lib.optionalAttrs hasBIOS { bios = { type = "EF02"; label = label "bios"; size = "1M"; }; } // {
          boot = {
            type = "EF00";
            label = label "boot";
            size = "1G";
            content = { type = "filesystem"; format = "vfat"; mountpoint = "/boot"; mountOptions = [ "umask=0077" ]; };
          };
          ${main} = {
            label = label main;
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

      kubegen.machine.neededDevices = [ devices.disk.system.content.partitions.${main}.device ];
    })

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

    (lib.mkIf (wiped && !cfg.ownDisks) {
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
