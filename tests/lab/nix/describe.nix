# Describes a NixOS configuration as one JSON file, `system.build.lab`, that ../guest/activate.py can boot.
# The base system is Debian's, so from nixpkgs' own modules only the parts named here are taken.
{ programs }:
{ config, options, lib, pkgs, modulesPath, ... }:
let
  unitNames = "(etcd|containerd|firewall|nftables|sshd|sshd-keygen)\\.service";
  etcNames = "hosts|haproxy\\.cfg|ssh/(sshd_config|authorized_keys\\.d/.*)|sudoers|systemd/logind\\.conf";

  matches = pattern: name: builtins.match pattern name != null;
  fromNixpkgs = definition: lib.hasPrefix (dirOf (toString modulesPath)) definition.file;
  ours = option: map (d: d.value) (lib.filter (d: !fromNixpkgs d) option.definitionsWithLocations);
  oursByName = option: lib.concatMap lib.attrNames (ours option);

  ourMounts = map (mount: mount.where) (lib.concatLists (ours options.systemd.mounts));
  ourUnits = map (mount: mount.name) (lib.filter (mount: lib.elem mount.where ourMounts) config.systemd.mounts)
    ++ lib.concatMap (kind: map (name: "${name}.${kind}") (oursByName options.systemd."${kind}s"))
    [ "service" "socket" "target" "timer" "path" "slice" ];

  failedAssertions = lib.filter (a: !a.assertion) (lib.concatLists (ours options.assertions));

  tmpfilesLine = path: _: entry:
    "'${entry.type}' '${path}' '${entry.mode}' '${entry.user}' '${entry.group}' '${entry.age}' ${entry.argument}";
  tmpfilesLines = name: lib.mapAttrsToList
    (path: lib.mapAttrsToList (tmpfilesLine path))
    config.systemd.tmpfiles.settings.${name};

  onLink = what: lib.concatMap
    (family: map (each: "${each.address}/${toString each.prefixLength}") config.networking.interfaces.eth1.${family}.${what})
    [ "ipv4" "ipv6" ];

  description = {
    inherit (config.networking) hostName;
    inherit (config.lab) facts;

    addresses = onLink "addresses";
    routes = onLink "routes";

    disks = lib.remove "/"
      (lib.attrNames (lib.filterAttrs (_: fs: fs.neededForBoot && fs.fsType == "ext4") config.fileSystems));

    units = lib.mapAttrs
      (_: unit: { inherit (unit) text wantedBy requiredBy upheldBy; })
      (lib.filterAttrs (name: unit: (matches unitNames name || lib.elem name ourUnits) && unit.enable) config.systemd.units);

    etc = lib.mapAttrs'
      (_: file: lib.nameValuePair file.target { inherit (file) mode; source = "${file.source}"; })
      (lib.filterAttrs
        (name: file: (matches etcNames name || lib.elem name (oursByName options.environment.etc)) && file.enable)
        config.environment.etc);

    packages = lib.concatLists (ours options.environment.systemPackages)
      ++ lib.filter (package: lib.elem (lib.getName package) programs) config.environment.systemPackages;

    groups = lib.mapAttrs (_: group: { inherit (group) gid members; }) config.users.groups;
    users = lib.mapAttrs
      (_: user: { inherit (user) uid group home isNormalUser; })
      (lib.filterAttrs (name: _: !lib.hasPrefix "nixbld" name) config.users.users);

    tmpfiles = lib.flatten (ours options.systemd.tmpfiles.rules
      ++ map tmpfilesLines (lib.unique (oursByName options.systemd.tmpfiles.settings ++ lib.optional config.services.etcd.enable "10-etcd")));

    # Only these belong to a network namespace; the others would change the machine that runs the lab.
    sysctls = lib.filterAttrs (name: value: lib.hasPrefix "net." name && value != null) config.boot.kernel.sysctl;

    checks = lib.concatMap lib.attrValues (ours options.system.preSwitchChecks);

    activation = map (script: script.text or script)
      (lib.attrValues (lib.getAttrs (oursByName options.system.activationScripts) config.system.activationScripts));
  };
in
{
  options.lab.facts = lib.mkOption {
    type = lib.types.attrsOf lib.types.anything;
    default = { };
    description = "Values of this configuration that the tests want to read.";
  };

  config.system.build.lab =
    assert lib.assertMsg (failedAssertions == [ ]) (lib.concatMapStringsSep "\n" (a: a.message) failedAssertions);
    pkgs.writeText "lab-system.json" (builtins.toJSON description);
}
