# What each program ends up being told, on its own or inside k3s, and where it then listens.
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

  socketsOf = entry:
    let
      program = kubegen.programs.${entry.program};
      usual = { address = entry.address or "0.0.0.0"; inherit (entry) port; };
      # "host:port", with or without a scheme or the port.
      parse = endpoint:
        let parts = builtins.match "(https?://)?([[](.*)[]]|([^:/]*)|(.*:.*:.*))(:([0-9]+))?" endpoint;
        in lib.optional (parts != null) {
          address = lib.findFirst (part: part != null && part != "") "0.0.0.0" (lib.sublist 2 3 parts);
          port = if lib.last parts == null then usual.port else lib.toIntBase10 (lib.last parts);
        };
      endpoints = given program entry.endpointsIn;
      port = toString (given program entry.portIn);
      found =
        if entry ? endpointsIn then
          if toString endpoints == "" then [ usual ] else lib.concatMap parse (lib.splitString "," endpoints)
        else [{
          address = lib.findFirst (each: toString each != "") usual.address [ (given program entry.addressIn) ];
          # The kubelet takes 0 for its usual port.
          port = if port == "" || (port == "0" && entry.for != [ ]) then usual.port else lib.toIntBase10 port;
        }];
    in
    lib.optionals program.enable (lib.filter (socket: socket.port != 0) found);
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
      flags = internal types.raw (flagsOf name) "Those, and the user's.";
      gates = internal types.raw (removeAttrs kubegen.featureGates lacking.${name} or [ ]) "Those of `featureGates` that it has.";
      more = internal values { } "Flags that reach it through k3s' own settings.";
      settings = internal types.raw (kubegen.${name}.settings or { }) "Its configuration file.";
    });

    sockets = internal types.raw
      (lib.mapAttrs (_: socketsOf) (lib.filterAttrs (_: entry: entry ? program) ports))
      "For each entry of ports.toml that a setting can move, each `address` and `port` at which it listens.";
  };
}
