# What `kubegen install` must know of disko's configuration before it erases anything.
{ config, lib, ... }:
let
  inherit (config.disko) devices;
  inherit (config.boot.loader) grub systemd-boot;

  values = each: if lib.isList each then each else lib.attrValues each;
  withInner = each: [ each ] ++ lib.concatMap withInner (
    lib.optional (each.content or null != null) each.content
      ++ lib.concatMap (name: values (each.${name} or { })) [ "partitions" "lvs" "datasets" ]
  );
  everything = lib.concatMap withInner (lib.concatMap (name: values devices.${name}) [ "disk" "mdadm" "lvm_vg" "zpool" ]);
  encrypted = lib.filter (each: each.type or null == "luks") everything;

  keysOf = each: [ each.passwordFile each.keyFile (each.settings.keyFile or null) ] ++ each.additionalKeyFiles;
  keys = lib.unique (map toString (lib.remove null (lib.concatMap keysOf encrypted)));
  isStored = lib.hasPrefix "${builtins.storeDir}/";
  # On a device, on a disk that is open by then, or made by a hook.
  isProvided = key: lib.hasPrefix "/dev/" key || lib.hasPrefix "${config.disko.rootMountPoint}/" key
    || lib.any (each: lib.hasInfix key (each.preCreateHook or "")) everything;
in
{
  options.kubegen.machine.installation = lib.mkOption {
    type = lib.types.raw;
    internal = true;
    readOnly = true;
    description = "For `kubegen install`.";
  };

  config = {
    kubegen.machine.installation = {
      disks = lib.mapAttrs
        (_: disk: {
          inherit (disk) device;
          erased = disk.destroy;
          labels = lib.optionals (disk.content.type or null == "gpt") (map (each: each.label) (values disk.content.partitions));
        })
        devices.disk;
      inherit (config.kubegen.machine) labelPrefix;
      keyFiles = lib.filter (key: !isProvided key) keys;
      asksPassphrase = lib.any (each: each.askPassword) encrypted;
      needsUefi = systemd-boot.enable || grub.enable && lib.all (each: each == "nodev") (lib.concatMap (each: each.devices) grub.mirroredBoots);
      script = devices._create;
    };

    assertions = lib.mkIf config.kubegen.machine.ownDisks [{
      assertion = !lib.any isStored keys;
      message = "A disk's key would be in the Nix store, where everyone can read it. Name a path such as \"/tmp/disk.key\", and send the key there with `machine.diskKeys`.";
    }];
  };
}
