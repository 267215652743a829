# Keeps the cluster's state on a host whose root is wiped at boot. Importing impermanence, and listing
# /var/lib/nixos, are left to the host: doing either twice is an error.
{ config, options, lib, utils, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.kubegen.persistence;

  declared = options.environment ? persistence;

  lasts = name: path:
    let
      above = lib.filter (fs: lib.hasPrefix "${fs.mountPoint}/" "${path}/") (lib.attrValues config.fileSystems);
      nearest = lib.last (lib.sortOn (fs: lib.stringLength fs.mountPoint) above);
    in
    {
      assertion = above != [ ] && utils.fsNeededForBoot nearest && !lib.elem nearest.fsType [ "tmpfs" "ramfs" ];
      message = ''
        ${name} is ${path}, which would be lost or absent at boot. Declare a disk at or above it in
        fileSystems, other than "/", with neededForBoot = true.
      '';
    };
in
{
  options.kubegen.persistence = {
    enable = lib.mkEnableOption "keeping the cluster's state through impermanence";
    root = mkOption {
      type = types.str;
      default = "/persist";
      example = "/nix/persist";
      description = "The persistent file system.";
    };
    directories = mkOption {
      type = types.attrsOf (types.attrsOf types.str);
      default = { };
      internal = true;
      description = "What to keep, each with its `user`, `group` and `mode`; each component adds its own.";
    };
    except = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "/var/lib/containerd" ];
      description = "Folders to leave out: those that the host lists or mounts itself.";
    };
  };

  config = lib.mkIf cfg.enable ({
    assertions = [
      {
        assertion = declared;
        message = "kubegen.persistence needs impermanence. Import its NixOS module in this host's configuration.";
      }
      (lasts "kubegen.persistence.root" cfg.root)
      (lasts "kubegen.keys.dir" config.kubegen.keys.dir)
    ];
  } // lib.optionalAttrs declared {
    environment.persistence.${cfg.root}.directories = lib.mapAttrsToList
      (directory: owner: owner // { inherit directory; })
      (removeAttrs cfg.directories cfg.except);
  });
}
