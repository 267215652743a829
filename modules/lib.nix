# What the modules share. They get it as their argument `kubegenLib`.
{ config, lib, pkgs, utils }:
let
  inherit (lib) types;
  inherit (config.kubegen) packages;

  withoutNulls = lib.filterAttrsRecursive (_: value: value != null);
  flagValue = value: if lib.isBool value then lib.boolToString value else toString value;
in
rec {
  constants = lib.importTOML ./constants.toml;

  ports = lib.importTOML ./ports.toml;
  portsFor = part: lib.filter (name: lib.elem part ports.${name}.for) (lib.attrNames ports);

  catalogue = lib.importTOML ./keys/catalogue.toml;
  # Where each entry of a catalogue is under `kubegen.keys.dir`; for a leaf, without `.pem`.
  pathsIn = table: lib.mapAttrs (_: entry: entry.path) (table.leaves // table.copies // table.bootstrap or { } // table.wireguard or { });
  paths = pathsIn catalogue;

  isIPv6 = lib.hasInfix ":";
  hostPort = host: port: "${if isIPv6 host then "[${host}]" else host}:${toString port}";
  url = host: port: "https://${hostPort host port}";
  byFamily = addresses: {
    ip = lib.filter (address: !isIPv6 address) addresses;
    ip6 = lib.filter isIPv6 addresses;
  };
  commas = lib.concatStringsSep ",";

  localAPI = url "127.0.0.1" ports.api.port;

  nullableOption = type: example: description: lib.mkOption { inherit description example; type = types.nullOr type; default = null; };
  internalOption = type: default: description: lib.mkOption { inherit default description type; internal = true; };

  # A user's one key merges into the defaults, and `null` takes a default away.
  # `defaults` may be a function of the user's settings.
  settingsOption = kind: example: defaults: lib.mkOption {
    type = types.attrsOf (pkgs.formats.json { }).type;
    default = { };
    inherit example;
    apply = settings: withoutNulls (lib.recursiveUpdate (lib.toFunction defaults settings) settings);
    description = "${kind}, merged into kubegen's defaults. `null` removes a default.";
  };

  extraArgsOption = example: lib.mkOption {
    type =
      let value = types.oneOf [ types.bool types.int types.str ];
      in types.attrsOf (types.nullOr (types.either value (types.listOf value)));
    default = { };
    inherit example;
    description = "Flags without their dashes. A list repeats the flag, and `null` removes a default.";
  };

  flagValues = value: map flagValue (lib.toList value);
  flags = set: lib.concatLists
    (lib.mapAttrsToList (name: value: map (each: "--${name}=${each}") (flagValues value)) (withoutNulls set));

  # Of a flag that takes a list, with or without commas.
  flagItems = set: name: lib.remove "" (lib.concatMap (lib.splitString ",") (flagValues (lib.defaultTo [ ] set.${name} or null)));

  # What one of `kubegen.programs` is told under the first of these names: a flag with its dashes, or a field's path.
  given = program: names: lib.findFirst (value: value != null) null (map
    (name:
      if lib.hasPrefix "--" name then lib.last ([ null ] ++ lib.toList (program.flags // program.more).${lib.removePrefix "--" name} or null)
      else lib.attrByPath (lib.splitString "." name) null program.settings)
    names);

  # Of a Go duration such as 1m30s.
  seconds = duration:
    let
      units = { h = 3600.0; m = 60.0; s = 1.0; ms = 0.001; };
      span = parts: builtins.fromJSON "${toString (lib.toIntBase10 "0${lib.head parts}")}.${lib.elemAt parts 1}0" * units.${lib.last parts} or 0;
    in
    lib.foldl' (sum: parts: sum + span parts) 0.0 (lib.filter lib.isList (builtins.split "([0-9]*)[.]?([0-9]*)([^0-9.]+)" (toString duration)));

  # systemd expands `%` in nearly every setting.
  escapeSpecifiers = lib.replaceStrings [ "%" ] [ "%%" ];

  # As `systemd-escape --path`. nixpkgs' own leaves every byte beyond ASCII as it is.
  escapePath = path:
    let
      continuation = lib.range 128 191;
      # Nix cannot tell a byte's number, but JSON can spell a character for each byte that UTF-8 uses.
      hex = width: number: lib.fixedWidthString width "0" (lib.toLower (lib.toHexString number));
      byte = at: escapes: builtins.substring at 1 (builtins.fromJSON ''"${lib.concatMapStrings (each: "\\u${hex 4 each}") escapes}"'');
      bytes = map (each: byte 1 [ each ]) continuation
        ++ map (each: byte 0 [ (each * 64) ]) (lib.range 2 31)
        ++ map (each: byte 0 [ (lib.max 2048 (each * 4096)) ]) (lib.range 0 15)
        ++ map (each: byte 0 [ (55296 + lib.max 0 (each * 256 - 64)) 56320 ]) (lib.range 0 4);
      numbers = continuation ++ lib.range 194 244;
    in
    lib.replaceStrings bytes (map (each: "\\x${hex 2 each}") numbers) (utils.escapeSystemdPath path);

  json = name: value: pkgs.writeText "${name}.json" (builtins.toJSON value);

  looksLikeCode = text: builtins.match ".*[$`\\].*" text != null;

  script = name: { text, runtimeInputs ? [ ], runtimeEnv ? { } }: pkgs.writeShellApplication {
    inherit name runtimeEnv;
    # A user's text in single quotes is meant as it stands, with any `$`, backslash or quote.
    excludeShellChecks =
      let has = test: lib.any (value: lib.isString value && test value) (lib.attrValues runtimeEnv);
      in lib.optionals (has looksLikeCode) [ "SC1003" "SC2016" ]
        ++ lib.optionals (has (value: builtins.match ".*(['\"]|‘|’).*" value != null)) [ "SC1112" "SC2089" "SC2090" ]
        # A node may have a command's name, such as `cp`.
        ++ lib.optional (has (value: builtins.match "[a-z][a-z0-9_-]*" value != null)) "SC2209";
    runtimeInputs = [ pkgs.coreutils ] ++ runtimeInputs;
    text = if lib.isPath text then builtins.readFile text else text;
  };

  nodeProgram = import ./program.nix { inherit pkgs; };
  # The words that run one of kubegen-node's commands. Its settings are checked when they are built.
  nodeWords = command: settings: [
    (lib.getExe nodeProgram)
    command
    (pkgs.writeTextFile {
      name = "${command}-settings.json";
      text = builtins.toJSON settings;
      checkPhase = lib.optionalString (pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform)
        "${lib.getExe nodeProgram} ${command} $target --check-settings";
    })
  ];
  # The same as a program of its own, with the tools and the variables that it needs.
  nodeCommand = name: { command, settings, tools ? [ ], environment ? { } }: script name {
    runtimeInputs = tools;
    runtimeEnv = environment;
    text = ''exec ${toString (nodeWords command settings)} "$@"'';
  };

  # What etcdctl needs to reach a member. `locate` turns a key file's name into its path.
  etcdctlEnvironment = locate:
    let inherit (config.kubegen.etcd.keys) client; in {
      ETCDCTL_CACERT = locate paths.etcd-ca;
      ETCDCTL_CERT = locate "${client}.pem";
      ETCDCTL_KEY = locate "${client}-key.pem";
      NO_PROXY = "*"; # a login has the host's proxy
    };

  # Key files are named by their path under `kubegen.keys.dir`. A unit reads them as credentials.
  pair = stem: [ "${stem}.pem" "${stem}-key.pem" ];
  credentialName = lib.replaceStrings [ "/" ] [ "-" ];
  credential = unit: file: "/run/credentials/${unit}.service/${credentialName file}";
  # systemd drops a unit's credentials when its process exits. `kubegen-keys` needs them to tell whether keys have changed.
  keepsCredentials.serviceConfig = {
    RuntimeDirectory = [ "kubegen-credentials/%n" ];
    ExecStartPre = [ "${pkgs.coreutils}/bin/cp -rfT %d /run/kubegen-credentials/%n" ];
  };
  keyFile = file: "${config.kubegen.keys.dir}/${file}";
  # A file of secrets is at an absolute path, or among the keys.
  amongKeys = lib.filter (file: file != null && !lib.hasPrefix "/" file);
  secretFile = file: if lib.hasPrefix "/" file then file else keyFile file;

  # `locate` turns a key file's name into the path where the reader finds it.
  kubeconfig =
    { name
    , server
    , stem ? null
    , locate ? credential name
    , user ? { client-certificate = locate "${stem}.pem"; client-key = locate "${stem}-key.pem"; }
    }: json "${name}-kubeconfig" {
      apiVersion = "v1";
      kind = "Config";
      clusters = [{ name = "cluster"; cluster = { inherit server; certificate-authority = locate paths.ca; }; }];
      users = [{ inherit name user; }];
      contexts = [{ inherit name; context = { cluster = "cluster"; user = name; }; }];
      current-context = name;
    };

  # kubectl as the super-admin, for root on a control plane.
  adminKubectl = package:
    let admin = kubeconfig { name = "super-admin"; server = localAPI; stem = paths.super-admin; locate = keyFile; };
    in script "kubegen-kubectl" { text = ''exec ${package}/bin/kubectl --kubeconfig=${admin} "$@"''; };

  clusterRoleBinding = name: role: subjects: {
    apiVersion = "rbac.authorization.k8s.io/v1";
    kind = "ClusterRoleBinding";
    metadata = { inherit name; };
    roleRef = { apiGroup = "rbac.authorization.k8s.io"; kind = "ClusterRole"; name = role; };
    inherit subjects;
  };
  admissionPolicy = name: spec: map (each: each // { apiVersion = "admissionregistration.k8s.io/v1"; metadata = { inherit name; }; }) [
    { kind = "ValidatingAdmissionPolicy"; inherit spec; }
    { kind = "ValidatingAdmissionPolicyBinding"; spec = { policyName = name; validationActions = [ "Deny" ]; }; }
  ];
  group = name: { kind = "Group"; inherit name; };
  adminsBinding = let inherit (config.kubegen.cluster) operators; in clusterRoleBinding "kubegen:admins" "cluster-admin"
    (if operators == [ ] then [ (group constants.adminGroup) ]
    else map (name: { kind = "User"; name = constants.operatorPrefix + name; }) operators);

  resolvConf = servers: pkgs.writeText "resolv.conf" (lib.concatMapStrings (server: "nameserver ${server}\n") servers);

  # A gate for `service`: passes once the API answers this kubectl command.
  kubectlAnswers = kubeconfigFile: arguments: lib.escapeShellArgs
    ([ "${packages.kubernetes}/bin/kubectl" "--kubeconfig=${kubeconfigFile}" "--request-timeout=5s" ] ++ arguments);

  # See network/addresses.nix.
  addressesUnit = "kubegen-addresses.service";

  # A switch must succeed while other nodes are still down, and a unit that exits would fail it.
  # So the unit counts as started at once, and waits for `gate`, a shell command, inside ExecStart.
  service = { description, command, gate ? null }:
    let
      wait = script "wait-then-run" {
        text = ''
          reported=
          until reason=$({ ${gate}; } 2>&1); do
            if ((SECONDS >= ''${reported:--60} + 60)); then
              echo "Waiting: ''${reason##*$'\n'}"
              reported=$SECONDS
            fi
            sleep $((SECONDS < 20 ? 1 : 3)) # each try starts a large program
          done
          exec "$@"
        '';
      };
    in
    {
      inherit description;
      wantedBy = [ "kubernetes.target" ];
      partOf = [ "kubernetes.target" ];
      wants = [ addressesUnit ];
      after = [ addressesUnit ];
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = {
        Type = "exec";
        ExecStart = utils.escapeSystemdExecArgs (lib.optional (gate != null) (lib.getExe wait) ++ command);
        SyslogIdentifier = "%N"; # not the name of the script that waits
        Restart = "always";
        RestartSec = 2;
      };
    };

  sandbox.serviceConfig = {
    CapabilityBoundingSet = lib.mkDefault "";
    LockPersonality = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectControlGroups = true;
    ProtectHome = true;
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelModules = true;
    ProtectKernelTunables = true;
    ProtectSystem = "strict";
    RestrictAddressFamilies = [ "AF_INET" "AF_INET6" "AF_NETLINK" "AF_UNIX" ];
    RestrictNamespaces = true;
    RestrictRealtime = true;
    RestrictSUIDSGID = true;
    SystemCallArchitectures = "native";
    SystemCallErrorNumber = "EPERM";
    SystemCallFilter = "@system-service";
  };

  # A sandboxed service that keeps no state, under a user of its own.
  unprivileged = arguments: lib.mkMerge [ (service arguments) sandbox { serviceConfig.DynamicUser = true; } ];

  # For `system.preSwitchChecks`: systemd ignores a timer whose schedule it cannot read.
  checkSchedule = schedule: "${config.systemd.package}/bin/systemd-analyze calendar -- ${lib.escapeShellArg schedule} >/dev/null";

  # A unit that keeps one nftables table of our own, whichever back end the firewall has.
  nftTable = name: description: content:
    let
      drop = "table inet ${name}\ndelete table inet ${name}\n";
      load = suffix: text: "${pkgs.nftables}/bin/nft -f ${pkgs.writeText "${name}${suffix}.nft" text}";
      replace = load "" "${drop}table inet ${name} {\n${content}}\n";
    in
    {
      inherit description;
      wantedBy = [ "kubernetes.target" ];
      before = [ "etcd.service" "kube-apiserver.service" "kubelet.service" ];
      after = [ "nftables.service" ];
      reloadIfChanged = true;
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = replace;
        ExecReload = replace;
        ExecStop = load "-drop" drop;
      };
    };
  nftSet = addresses: "{ ${lib.concatStringsSep ", " addresses} }";

  # The nodes that this system is built with, for kubegen-node. See network/peers.nix.
  peers = {
    inherit (config.kubegen.node) name;
    follows = config.kubegen.peers.follow;
    rows = lib.mapAttrs (_: row: { inherit (row) addresses; pods = row.podRanges or [ ]; }) config.kubegen.peers.known;
  };
  addressesOf = rows: lib.concatMap (row: row.addresses) (lib.attrValues rows);
  # For a table that `kubegen.peers.tables` names: @nodes-ip and @nodes-ip6, and the same of those with pods as @kubelets-*.
  nodeSets =
    let
      declare = name: rows: lib.mapAttrsToList
        (family: addresses: "set ${name}-${family} { type ${if family == "ip" then "ipv4" else "ipv6"}_addr;${
          lib.optionalString (addresses != [ ]) " elements = ${nftSet addresses};"} }")
        (byFamily (addressesOf rows));
    in
    lib.concatLines (declare "nodes" peers.rows ++ declare "kubelets" (lib.filterAttrs (_: row: row.pods != [ ]) peers.rows)
      ++ lib.optional peers.follows ''include "/run/kubegen-peers/*.nft"'');

  # A rule for each interface. A name may end in a wildcard, as nftables or iptables writes it.
  nftNames = field: names: verdict:
    lib.concatMapStrings (name: "${field} \"${lib.replaceStrings [ "+" ] [ "*" ] name}\" ${verdict}\n") (lib.unique names);
}
