# Keeps the cluster's state on a host whose root is wiped at boot. Importing impermanence, and listing
# /var/lib/nixos, are left to the host: doing either twice is an error.
{ config, options, lib, utils, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.kubegen.persistence;

  declared = options.environment ? persistence;

  isWithin = path: folder: folder == "/" || lib.hasPrefix "${folder}/" "${path}/";
  above = path: lib.filter (fs: isWithin path fs.mountPoint) (lib.attrValues config.fileSystems);
  nearest = path: lib.last (lib.sortOn (fs: lib.stringLength fs.mountPoint) (above path));
  isInMemory = fs: lib.elem fs.fsType [ "tmpfs" "ramfs" ];

  lasts = name: path: {
    assertion = above path != [ ] && (nearest path).mountPoint != "/" && utils.fsNeededForBoot (nearest path) && !isInMemory (nearest path);
    message = ''
      ${name} is ${path}, which would be lost or absent at boot. Declare a disk at or above it in
      fileSystems, other than "/", with neededForBoot = true.
    '';
  };

  # A root that is rolled back at boot has an ordinary type. Only the host's use of impermanence shows it.
  stores = lib.filter (store: store.enable) (lib.attrValues config.environment.persistence or { });
  keptByHost = lib.concatMap (store: map (kept: kept.directory) store.directories) stores
    ++ map (mount: mount.where) (lib.filter (mount: mount.type != "tmpfs") config.systemd.mounts);
  isWiped = path: above path != [ ]
    && (isInMemory (nearest path) || stores != [ ] && (nearest path).mountPoint == "/")
    && !lib.any (isWithin path) keptByHost;

  # Images are pulled again, and keys that come with the system or from another tool return at boot.
  inherit (config.kubegen) keys;
  keysReturn = keys.sealed != null || keys.archive != null || isWithin keys.dir "/run";
  lost = lib.filter isWiped (lib.subtractLists (cfg.except ++ [ "/var/lib/containerd" ])
    (lib.attrNames cfg.directories ++ lib.optional (!keysReturn) keys.dir));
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

  config = lib.mkMerge [
    (lib.mkIf (config.kubegen.enable && !cfg.enable) {
      assertions = [{
        assertion = lost == [ ];
        message = ''
          This host's root is wiped at boot, so it would lose ${lib.concatStringsSep ", " lost}.
          Set `persistence` in the inventory. List what the host keeps in a way of its own in kubegen.persistence.except.
        '';
      }];
    })
    (lib.mkIf cfg.enable ({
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
    }))
  ];
}
