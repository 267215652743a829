# What kubegen must know of each host's next system before it builds that, for as many as fit in one process.
# Most of a host's cost is nixpkgs itself, so hosts that would import it in the same way as the first share its copy.
limit: wanted: hosts:
let
  first = hosts.${(builtins.head wanted).attribute};
  inherit (first.pkgs) lib;

  # All that goes into a host's `pkgs`. Two functions are equal only if they are one and the same.
  recipe = { config, options, modulesPath }:
    let inherit (config) nixpkgs; in
    if options.nixpkgs.pkgs.isDefined then null else {
      inherit modulesPath;
      inherit (nixpkgs) config overlays;
      platforms = map (platform: lib.filterAttrs (_: value: !lib.isFunction value) platform) (
        if options.nixpkgs.hostPlatform.isDefined then [ nixpkgs.hostPlatform nixpkgs.buildPlatform ]
        else [ nixpkgs.localSystem ] ++ lib.optional (nixpkgs.crossSystem != null) nixpkgs.crossSystem
      );
    };
  usual = lib.modules.defaultOverridePriority;
  offered =
    if (lib.modules.mergeAttrDefinitionsWithPrio first.options._module.args).pkgs.highestPrio != usual then null
    else recipe { inherit (first) config options; inherit (first._module.specialArgs) modulesPath; };
  fits = { config, options, ... }: modulesPath: offered != null && recipe { inherit config options modulesPath; } == offered;
  sharing = { config, options, modulesPath, ... }@host: {
    _module.args.pkgs = lib.mkIf (fits host modulesPath) (lib.mkOverride (usual - 1) first.pkgs);
  };

  describe = { attribute, node, user, alone }:
    let
      host = if alone then hosts.${attribute} else hosts.${attribute}.extendModules { modules = [ sharing ]; };
      inherit (host) config options;
      inherit (config.services) openssh;
      account = config.users.users.${user} or null;
      keys = account.openssh.authorizedKeys or { keys = [ ]; keyFiles = [ ]; };
      toplevel = config.system.build.toplevel;
    in
    rec {
      facts = config.kubegen.operations.facts or { };
      placeholder = lib.any (lib.hasSuffix "/flake/placeholder.nix") options.system.checks.files;
      login = {
        sshd = openssh.enable;
        ports = openssh.ports ++ lib.remove null (lib.catAttrs "port" openssh.listenAddresses);
        permitted = account != null && (user != "root" || !lib.elem openssh.settings.PermitRootLogin [ "no" "forced-commands-only" ]);
        sudo = config.security.sudo.enable || config.security.sudo-rs.enable;
        keys = lib.concatLines (keys.keys ++ map builtins.readFile keys.keyFiles);
        home = openssh.authorizedKeysInHomedir;
      };
      system = if facts.NODE or null != node then null else {
        derivation = toplevel.drvPath;
        path = toplevel.outPath;
        built_on = toplevel.system;
        runs_on = host.pkgs.stdenv.hostPlatform.system;
        inherit (config.system.nixos) release version;
        kernel_params = config.boot.kernelParams;
        boot_entries = lib.defaultTo 0 config.boot.loader.systemd-boot.configurationLimit;
        parts = lib.catAttrs "mountPoint" (lib.attrValues config.fileSystems) ++ lib.attrNames config.systemd.units;
        compiles = let inherit (config.kubegen.packages) kubernetes; in
          if config.kubegen.k3s.enable || !kubernetes ? isFromSource then null else {
            inherit (kubernetes) version;
            derivation = kubernetes.drvPath;
            path = kubernetes.outPath;
          };
        host_name = config.networking.hostName;
        upgrades_itself = with config.system.autoUpgrade; enable && (flake == null || lib.hasInfix "/etc/nixos" flake);
      };
      inherit (config) warnings;
      # Nix frees little of it.
      megabytes = if !alone && fits host host._module.specialArgs.modulesPath then 300 else 600;
    };

  # One host after the other, so that the trace tells which host an error belongs to.
  add = found: each:
    let described = builtins.trace "kubegen: ${each.node} begins" (describe each);
    in if found != [ ] && lib.foldl' (sum: host: sum + host.megabytes) 500 found > limit then found
    else builtins.deepSeq described (found ++ [ described ]);
in
builtins.foldl' add [ ] wanted
