# Sends all that passes between a pod and another node through WireGuard, on the `routed` network.
# An interface has one key, so there are two: a rotation brings the other one up, and then moves the routes to it.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) constants credential keepsCredentials nodeCommand paths peers ports portsFor service;
  inherit (config.kubegen) cluster node pod-network;
  inherit (cluster) network;
  inherit (config.networking) firewall;

  name = "kubegen-wireguard";

  command = lib.getExe (nodeCommand name {
    command = "wireguard";
    settings = {
      inherit (node) interface;
      inherit (pod-network) mtu;
      keys = credential name paths.wireguard-keys;
      public_keys = credential name paths.wireguard-peers;
      known = peers;
      families = lib.imap0 (at: address: { inherit address; pods = lib.elemAt node.podRanges at; all_pods = lib.elemAt network.pods at; }) node.addresses;
      first_port = ports.wireguard.port;
      overhead = constants.tunnelOverhead.wireguard;
    };
    tools = [ pkgs.iproute2 pkgs.wireguard-tools ];
  });
in
{
  options.kubegen.wireguard.enable = lib.mkOption {
    type = lib.types.bool;
    default = pod-network.enable && network.cni == "routed" && network.tunnel == "wireguard";
    internal = true;
    readOnly = true;
    description = "Whether this node runs kubegen's own WireGuard.";
  };

  config = lib.mkIf config.kubegen.wireguard.enable {
    boot.kernelModules = [ "wireguard" ];
    environment.systemPackages = [ pkgs.wireguard-tools ];

    kubegen.firewall.open = portsFor "routed-wireguard";
    kubegen.keys.consumers.${name} = [ paths.wireguard-keys paths.wireguard-peers ];
    kubegen.operations.effects.wireguard = "encrypts pod traffic, so its pods reach another node only once that does too";

    systemd.services.${name} = lib.mkMerge [
      (service { description = "Encrypt the pods' traffic"; command = [ command "keep" ]; })
      keepsCredentials
      { wants = [ "${name}-links.service" ]; after = [ "${name}-links.service" ]; }
    ];

    # The interfaces outlast a restart. They go with this unit, which no switch or shutdown stops otherwise.
    systemd.services."${name}-links" = {
      description = "Remove the WireGuard interfaces when they are turned off";
      wantedBy = [ "kubernetes.target" ];
      restartIfChanged = false;
      unitConfig.DefaultDependencies = false;
      serviceConfig = { Type = "oneshot"; RemainAfterExit = true; ExecStop = "${command} remove"; };
    };

    # WireGuard checks each source itself. During a rotation, a packet may come in on one interface and be answered on the other.
    networking.firewall.extraReversePathFilterRules = lib.mkIf (firewall.backend == "nftables") ''iifname "kubegen-wg*" accept'';
    networking.firewall.extraCommands = lib.mkIf (firewall.backend == "iptables" && firewall.checkReversePath != false) ''
      ip46tables -t mangle -I nixos-fw-rpfilter -i kubegen-wg+ -j RETURN
    '';
  };
}
