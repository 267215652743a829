# The host's own settings: the user's, and those that the kubelet's settings need beside them.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants given nodeWords seconds;
  inherit (config) kubegen;
  inherit (kubegen.programs) kubelet;

  isOn = names: lib.elem (given kubelet names) [ true "true" ];
  protects = isOn [ "--protect-kernel-defaults" "protectKernelDefaults" ]
    || kubegen.k3s.enable && kubegen.k3s.settings.protect-kernel-defaults or false == true;

  shutdown = lib.foldl' (sum: each: sum + each.shutdownGracePeriodSeconds or 0)
    (seconds kubelet.settings.shutdownGracePeriod or "0s")
    kubelet.settings.shutdownGracePeriodByPodPriority or [ ];

  manager = resource: off: more:
    let
      policy = lib.findFirst (each: toString each != "") off [ (given kubelet [ "--${resource}-manager-policy" "${resource}ManagerPolicy" ]) ];
      reserved = [ "--kube-reserved" "--system-reserved" "kubeReserved.${resource}" "systemReserved.${resource}" ];
      settings = builtins.toJSON (map (name: given kubelet [ name ]) (reserved ++ more));
      digest = lib.optionalString (policy != off) (builtins.substring 0 12 (builtins.hashString "sha256" settings));
    in
    { inherit digest resource; policy = toString policy; };
  managers = [
    (manager "cpu" "none" [ "--reserved-cpus" "reservedSystemCPUs" "--cpu-manager-policy-options" "cpuManagerPolicyOptions" ])
    (manager "memory" "None" [ "--reserved-memory" "reservedMemory" ])
  ];
  digests = lib.concatStrings (lib.catAttrs "digest" managers);
in
{
  options.kubegen.node = {
    sysctls = mkOption {
      type = types.attrsOf (types.either types.int types.str);
      default = { };
      example = { "vm.max_map_count" = 1048576; };
      description = "Added to `boot.kernel.sysctl`.";
    };
    kernelModules = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "rbd" ];
      description = "Added to `boot.kernelModules`.";
    };
  };

  config = lib.mkMerge [
    { boot = { kernel.sysctl = kubegen.node.sysctls; inherit (kubegen.node) kernelModules; }; }

    # NixOS sets the host name only at boot. API servers are told apart by it from their first start.
    (lib.mkIf (kubegen.enable && config.networking.hostName != "") {
      boot.kernel.sysctl."kernel.hostname" = lib.mkDefault config.networking.hostName;
    })

    (lib.mkIf kubelet.enable {
      assertions = [{
        assertion = isOn [ "--fail-swap-on" "failSwapOn" ] -> config.swapDevices == [ ] && !config.zramSwap.enable;
        message = "This host has swap, so the kubelet would not start with `failSwapOn`. Turn off one of them.";
      }];

      boot.kernel.sysctl = lib.mkIf protects (lib.mapAttrs (_: lib.mkOverride 900) constants.kubeletSysctls);

      # The kubelet holds a shutdown up for its pods only as long as logind lets it.
      services.logind.settings.Login.InhibitDelayMaxSec = lib.mkDefault (lib.max 30 (builtins.ceil shutdown));

      systemd.services.${if kubegen.k3s.enable then "k3s" else "kubelet"}.serviceConfig.ExecStartPre = [ (toString (nodeWords "checkpoints" { inherit managers; })) ];
      kubegen.operations.facts = lib.mkIf (digests != "") { MANAGERS = digests; };
    })
  ];
}
