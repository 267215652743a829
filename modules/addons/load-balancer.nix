# Gives LoadBalancer Services the nodes' own addresses. kubegen-apply writes them, and kube-proxy forwards them.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants ports;

  vital = { "${toString constants.defaults.ssh.port}/TCP" = "ssh"; } // lib.listToAttrs (map
    (name: lib.nameValuePair "${toString ports.${name}.port}/${lib.toUpper ports.${name}.protocol}" name)
    ([ "api" "etcd-client" "etcd-peer" "kubelet" "kube-proxy-health" "kube-router" "vxlan" ]
      ++ lib.optionals (config.kubegen.cluster.network.tunnel == "wireguard") [ "wireguard" "wireguard-rotated" ]));
in
{
  options.kubegen.load-balancer = {
    enable = lib.mkEnableOption "the nodes' addresses for LoadBalancer Services. Give every control plane the same";
    hostPorts = mkOption {
      type = types.attrsOf types.str;
      default = { };
      example = { "53/UDP" = "unbound"; };
      apply = given: vital // given;
      description = "Ports that no Service may take, each with what uses it. SSH's and the cluster's own are among them.";
    };
  };
}
