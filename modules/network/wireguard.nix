# Sends all that passes between a pod and another node through WireGuard, on the `routed` network.
# An interface has one key, so there are two: a rotation brings the other one up, and then moves the routes to it.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) commas constants credential hostPort keepsCredentials paths ports portsFor script service;
  inherit (config.kubegen) cluster node pod-network;
  inherit (cluster) network;
  inherit (config.networking) firewall;

  name = "kubegen-wireguard";
  others = lib.filterAttrs (other: row: row ? podRanges && other != node.name) cluster.nodes;
  line = other: row: toString [ other (hostPort (lib.head row.addresses) "") (commas row.addresses) (commas row.podRanges) ];

  command = lib.getExe (script name {
    text = ./wireguard.sh;
    runtimeInputs = [ pkgs.gawk pkgs.iproute2 pkgs.wireguard-tools ];
    runtimeEnv = {
      KEYS = credential name paths.wireguard-keys;
      PUBLIC_KEYS = credential name paths.wireguard-peers;
      PEERS = pkgs.writeText "wireguard-peers" (lib.concatLines (lib.mapAttrsToList line others));
      FAMILIES = lib.concatLines (lib.imap0 (at: address: toString [ address (lib.elemAt node.podRanges at) (lib.elemAt network.pods at) ]) node.addresses);
      FIRST_PORT = toString ports.wireguard.port;
      LINK_MTU = lib.getExe config.system.build.kubegen-link-mtu;
      OVERHEAD = toString constants.tunnelOverhead.wireguard;
    };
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
