# Stands in for a machine's own configuration. It evaluates, so that `nix flake check` passes at once, but
# it does not build, so that it can never replace a real machine's system.
{ config, options, lib, pkgs, ... }:
let
  inherit (config.kubegen) keys node persistence;
  disk = { device = "/dev/disk/by-label/placeholder"; fsType = "ext4"; neededForBoot = true; };
  # A node that gains a `machine` still has the configuration.nix that imports this file.
  standsIn = !(options.kubegen ? machine);
in
{
  config = lib.mkMerge [
    { system.stateVersion = lib.mkDefault lib.trivial.release; }
    (lib.optionalAttrs standsIn {
      boot.loader.grub.enable = lib.mkDefault false;
      fileSystems = lib.genAttrs ([ "/" ] ++ lib.optionals persistence.enable [ persistence.root keys.dir ]) (_: lib.mkDefault disk);

      system.checks = [
        (pkgs.runCommandLocal "${node.name}-is-a-placeholder" { } ''
          echo "hosts/${node.name}/configuration.nix is still the placeholder: it has no disks, boot loader or SSH." >&2
          echo "Replace it with the machine's own configuration." >&2
          exit 1
        '')
      ];
    })
    (lib.optionalAttrs (standsIn && options.environment ? persistence) {
      environment.persistence = lib.mkIf persistence.enable { ${persistence.root}.directories = [ "/var/lib/nixos" ]; };
    })
  ];
}
