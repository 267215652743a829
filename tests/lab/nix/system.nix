# `system.build.lab` takes the place of a host's `toplevel`. The base system is Debian's, so from nixpkgs' own
# modules it has only the parts named here. Its `bare` is the same machine before it joins a cluster.
{ programs }:
{ config, options, lib, pkgs, utils, modulesPath, ... }:
let
  bareUnits = "(sshd|sshd-keygen|lab-nix-daemon)\\.service";
  moreUnits = "(etcd|containerd|firewall|nftables)\\.service";
  bareEtc = "hosts|nix/nix\\.conf|ssh/(sshd_config|authorized_keys\\.d/.*)|sudoers|systemd/logind\\.conf";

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

  # Labs run hosts whose configuration.nix is still the placeholder.
  checks = lib.filter (check: !lib.hasSuffix "-is-a-placeholder" check.name) (lib.concatLists (ours options.system.checks));

  ourPackages = lib.concatLists (ours options.environment.systemPackages);
  knownPackages = lib.filter (package: lib.elem (lib.getName package) programs) config.environment.systemPackages;
  clusterPackages = ourPackages ++ [ config.services.etcd.package config.services.k3s.package pkgs.containerd ];

  machine = {
    inherit (config.networking) hostName;

    addresses = onLink "addresses";
    routes = onLink "routes";

    disks = lib.remove "/"
      (lib.attrNames (lib.filterAttrs (_: fs: fs.neededForBoot && fs.fsType == "ext4") config.fileSystems));

    groups = lib.mapAttrs (_: group: { inherit (group) gid members; }) config.users.groups;
    users = lib.mapAttrs
      (_: user: { inherit (user) uid group home isNormalUser; })
      (lib.filterAttrs (name: _: !lib.hasPrefix "nixbld" name) config.users.users);

    tmpfiles = [ ];
    sysctls = { };
    activation = [ ];
  };

  role = {
    inherit (config.lab) facts;

    tmpfiles = lib.flatten (ours options.systemd.tmpfiles.rules
      ++ map tmpfilesLines (lib.unique (oursByName options.systemd.tmpfiles.settings ++ lib.optional config.services.etcd.enable "10-etcd")));

    liveHostName = config.boot.kernel.sysctl."kernel.hostname" or null;
    # Only these belong to a network namespace; the others would change the machine that runs the lab.
    sysctls = lib.filterAttrs (name: value: lib.hasPrefix "net." name && value != null) config.boot.kernel.sysctl;

    activation = map (script: script.text or script)
      (lib.attrValues (lib.getAttrs (oursByName options.system.activationScripts) config.system.activationScripts));
  };

  # ../guest/ says what becomes of these files.
  toplevel = { name, description, hasUnit, hasEtc, packages, links, checks ? [ ] }:
    let
      etc = lib.mapAttrs'
        (_: file: lib.nameValuePair file.target { inherit (file) mode; source = "${file.source}"; })
        (lib.filterAttrs (name: file: hasEtc name && file.enable) config.environment.etc);
      contents = links // lib.mapAttrs' (name: file: lib.nameValuePair "etc/${name}" file.source) etc // {
        "etc/os-release" = config.environment.etc.os-release.source;
        "etc/systemd/system" = contents.units;
        kernel = pkgs.writeText "kernel" config.lab.kernel;
        kernel-params = pkgs.writeText "kernel-params" (toString config.boot.kernelParams);
        "system.json" = pkgs.writeText "system.json" (builtins.toJSON (description // { inherit etc; }));
        sw = pkgs.buildEnv { name = "system-path"; paths = packages; pathsToLink = [ "/bin" ]; ignoreCollisions = true; };
        switch-inhibitors = pkgs.writeText "switch-inhibitors" (builtins.toJSON config.system.switch.inhibitors);
        units = utils.systemdUtils.lib.generateUnits {
          type = "system";
          units = lib.filterAttrs (name: unit: hasUnit name && unit.enable) config.systemd.units;
          upstreamUnits = [ ];
          upstreamWants = [ ];
          packages = [ ];
        };
      };
    in
    pkgs.runCommand "${name}-${config.system.name}" { inherit checks; } ''
      mkdir -p $out/bin
      ${lib.concatLines (lib.mapAttrsToList (name: target: "mkdir -p $out/${dirOf name}; ln -s ${target} $out/${name}") contents)}
      echo lab > $out/nixos-version
      echo -n "systemd 2" > $out/init-interface-version
      printf '#!/bin/sh\nexec /usr/bin/python3 -B /opt/lab/switch.py %s "$@"\n' $out > $out/bin/switch-to-configuration
      chmod +x $out/bin/switch-to-configuration
    '';

  bare = toplevel {
    name = "bare-system";
    description = machine;
    hasUnit = matches bareUnits;
    hasEtc = matches bareEtc;
    packages = lib.filter (package: !lib.elem package.name (lib.catAttrs "name" clusterPackages)) knownPackages;
    links.pre-switch-checks = "${pkgs.coreutils}/bin/true";
  };

  whole = toplevel {
    name = "lab-system";
    description = machine // role;
    hasUnit = name: matches "${bareUnits}|${moreUnits}" name || lib.elem name ourUnits;
    hasEtc = name: matches bareEtc name || lib.elem name (oursByName options.environment.etc);
    packages = ourPackages ++ knownPackages;
    links = { inherit bare; pre-switch-checks = config.system.preSwitchChecksScript; };
    inherit checks;
  };
in
{
  options.lab.facts = lib.mkOption {
    type = lib.types.attrsOf lib.types.anything;
    default = { };
    description = "Values of this configuration that the tests want to read.";
  };

  options.lab.kernel = lib.mkOption {
    type = lib.types.str;
    default = "first";
    description = "The text of the file that stands for the kernel.";
  };

  config.systemd.services.lab-nix-daemon = {
    wantedBy = [ "multi-user.target" ];
    serviceConfig.ExecStart = "${config.nix.package}/bin/nix-daemon";
  };

  config.system.build.lab =
    assert lib.assertMsg (failedAssertions == [ ]) (lib.concatMapStringsSep "\n" (a: a.message) failedAssertions);
    whole;
}
