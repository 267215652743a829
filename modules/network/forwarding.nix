# Pods need forwarding, which the kernel then does for anyone. This table takes it back from strangers.
# It only drops, so what it lets through must still pass the host's firewall.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) byFamily nftNames nftSet nftTable nodeSets;
  inherit (config) kubegen networking;
  inherit (kubegen.cluster) network;
  inherit (config.services) tailscale;
  cfg = kubegen.forwarding;

  rules = field: addresses: verdict: lib.concatStrings (lib.mapAttrsToList
    (family: own: lib.optionalString (own != [ ]) "${family} ${field} ${nftSet own} ${verdict}\n")
    (byFamily addresses));

  # Whatever replaces kube-proxy translates a NodePort before these rules run, and they cannot tell that it has.
  hasKubeProxy = kubegen.kube-proxy.enable || kubegen.k3s.enable && !(kubegen.k3s.settings.disable-kube-proxy or false);
  closed = lib.optionals hasKubeProxy (network.pods ++ network.services);

  # On a plain link, a neighbour can claim any address. With WireGuard, the interface tells who sent a packet.
  members =
    if kubegen.wireguard.enable then ''
      ${nftNames "iifname" [ "cni0" "kubegen-wg*" ] "accept"}
      ${rules "saddr" network.pods "drop"}
    ''
    else ''
      ${rules "saddr" network.pods "accept"}
      ip saddr @nodes-ip accept
      ip6 saddr @nodes-ip6 accept
    '';

  # Their own software filters what goes to these. Docker names a network's bridge by a hexadecimal id.
  guests = [ "docker*" "podman*" "cni-podman*" "virbr*" "lxcbr*" "lxdbr*" "incusbr*" "ve-*" "vz-*" ]
    ++ map (digit: "br-${digit}*") (lib.stringToCharacters "0123456789abcdef");
  routedFor = cfg.interfaces ++ networking.firewall.trustedInterfaces
    ++ lib.optionals networking.nat.enable networking.nat.internalInterfaces
    ++ lib.optional (tailscale.enable && lib.elem tailscale.useRoutingFeatures [ "server" "both" ]) tailscale.interfaceName;
in
{
  options.kubegen.forwarding = {
    enable = mkOption {
      type = types.bool;
      default = kubegen.pod-network.enable && network.pods != [ ];
      defaultText = lib.literalMD "on a node with pods";
      description = "Whether to drop what strangers send to pods, to ClusterIPs, or through this node.";
    };
    interfaces = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "wg0" "microvm*" ];
      description = "More interfaces whose machines this node routes for. That does not let them reach pods.";
    };
  };

  config = lib.mkIf cfg.enable {
    kubegen.operations.effects.forwarding = "routes for no stranger" + lib.optionalString hasKubeProxy
      ", and lets only ${lib.concatStringsSep ", " ([ "the cluster" ] ++ network.reachableFrom)} reach pods and ClusterIPs";

    kubegen.peers.tables = [ "kubegen-forwarding" ];
    systemd.services.kubegen-forwarding = lib.mkMerge [
      (nftTable "kubegen-forwarding" "Forward nothing for strangers" ''
        ${nodeSets}
        # Before a Service's address is translated, so a NodePort, a LoadBalancer or a host port is not one of these.
        chain prerouting {
          type filter hook prerouting priority dstnat - 10;
          ct state established,related accept
          iifname "lo" accept
          ${members}
          ${rules "saddr" network.reachableFrom "accept"}
          ${rules "daddr" closed "counter drop"}
        }
        # br_netfilter also shows this chain the frames that only cross a bridge. They leave by the interface that they
        # came in by, which nftables can tell only with a set of pairs.
        set bridges { type iface_index . iface_index; flags dynamic; }
        chain forward {
          type filter hook forward priority filter - 10;
          ct state established,related accept
          ct status dnat accept
          ${rules "saddr" (network.pods ++ lib.optionals networking.nat.enable networking.nat.internalIPs) "accept"}
          ${rules "daddr" network.pods "accept"}
          ${nftNames "iifname" (guests ++ routedFor) "accept"}
          ${nftNames "oifname" guests "accept"}
          meta iifkind "bridge" add @bridges { iif . iif }
          iif . oif @bridges accept
          counter drop
        }
      '')
      # As early as the firewall, since forwarding is on from the start of the boot.
      {
        wants = [ "network-pre.target" ];
        before = [ "network-pre.target" ];
        after = [ "systemd-modules-load.service" ];
        unitConfig.DefaultDependencies = false;
      }
    ];
  };
}
