# Works out each program's final flags and settings, on its own or inside k3s, and where it then listens.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) commas flagItems given ports;
  inherit (config) kubegen;

  internal = type: default: description: mkOption { inherit type default description; internal = true; };
  values = types.lazyAttrsOf types.raw;
  lacking = lib.importTOML ./lacking-gates.toml;

  flagsOf = name:
    let
      inherit (kubegen.${name}) extraArgs;
      gates = lib.mapAttrsToList (gate: on: "${gate}=${lib.boolToString on}") kubegen.programs.${name}.gates;
      merged =
        if name == "kube-apiserver" then import ../control-plane/api-policy.nix { inherit config kubegenLib lib; }
        else kubegen.programs.${name}.defaults // extraArgs;
      # The kubelet has them in its settings, and so has kube-proxy on its own.
      takesGates = gates != [ ] && !lib.elem name ([ "etcd" "kubelet" ] ++ lib.optional kubegen.kube-proxy.enable "kube-proxy");
    in
    merged // lib.optionalAttrs takesGates { feature-gates = commas (gates ++ flagItems extraArgs "feature-gates"); };

  # Go reads `_` in a flag's name as `-`. Such a name sorts later on the command line, and so wins.
  withDashes = flags: flags // lib.mapAttrs' (name: lib.nameValuePair (lib.replaceStrings [ "_" ] [ "-" ] name))
    (lib.filterAttrs (name: value: lib.hasInfix "_" name && value != null) flags);

  # Applies the rule in ports.toml. `_sockets_of` in kubegen/cluster/ports.py must do the same.
  socketsOf = entry:
    let
      program = kubegen.programs.${entry.program};
      moved = lib.filterAttrs (_: text: text != "") (lib.mapAttrs
        (_: names: toString (given (program // { flags = withDashes program.flags; }) names))
        entry.movedBy);
      port = if moved ? port then lib.toIntBase10 moved.port else entry.port;
      socket = {
        address = moved.address or entry.address;
        port = if port == 0 && entry.ignoresZero or false then entry.port else port;
      };
      parse = endpoint:
        let parts = builtins.match "(https?://)?([[](.*)[]]|([^:/]*)|(.*:.*:.*))(:([0-9]{1,5}))?" endpoint;
        in lib.optional (parts != null) {
          address = lib.findFirst (part: part != null && part != "") "0.0.0.0" (lib.sublist 2 3 parts);
          port = if lib.last parts == null then entry.port else lib.toIntBase10 (lib.last parts);
        };
      sockets = if moved ? endpoints then lib.concatMap parse (lib.splitString "," moved.endpoints) else [ socket ];
    in
    lib.optionals program.enable (lib.filter (socket: socket.port != 0) sockets);
in
{
  imports = [ ./checks.nix ./hardening.nix ];

  options.kubegen = {
    featureGates = mkOption {
      type = types.attrsOf types.bool;
      default = { };
      example = { MemoryQoS = true; };
      description = "Feature gates for all of Kubernetes' programs that have them. A program's own win over these.";
    };

    programs = lib.genAttrs [ "etcd" "kube-apiserver" "kube-controller-manager" "kube-scheduler" "kubelet" "kube-proxy" ] (name: {
      enable = internal types.bool kubegen.${name}.enable "Whether it runs on this host.";
      defaults = internal values { } "kubegen's own flags.";
      flags = internal types.raw (flagsOf name) "kubegen's flags and the user's.";
      gates = internal types.raw (removeAttrs kubegen.featureGates lacking.${name} or [ ]) "The gates in `featureGates` that it has.";
      more = internal values { } "Flags that reach it through k3s' own settings.";
      settings = internal types.raw (kubegen.${name}.settings or { }) "Its configuration file.";
    });

    sockets = internal types.raw
      (lib.mapAttrs (_: socketsOf) (lib.filterAttrs (_: entry: entry ? program) ports))
      "For each entry of ports.toml that a setting can move, each `address` and `port` at which it listens.";
  };
}
