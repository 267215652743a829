# Keeps the node's own link working the way the cluster expects it to.
{ config, kubegenLib, lib, ... }:
let
  inherit (kubegenLib) byFamily isIPv6 nftSet nftTable ports;
  inherit (config) kubegen networking;
  inherit (kubegen) cluster node;

  address = lib.head node.addresses;
  family = if isIPv6 address then "ip6" else "ip";
  peers = lib.unique (lib.attrValues cluster.etcdMembers) ++ map (row: lib.head row.addresses) (lib.attrValues kubegen.peers.known);
  guarded = lib.unique (map (each: toString each.port) ([ ports.etcd-client ports.etcd-peer ports.kubelet ] ++ kubegen.sockets.kubelet));

  forwardsIPv6 = kubegen.pod-network.enable && (byFamily cluster.network.pods).ip6 != [ ];
  needsAdvertisements = forwardsIPv6 && networking.defaultGateway6 == null;
  uplinks = if node.interface != null then [ node.interface ] else lib.attrNames networking.interfaces;
  networks = lib.attrValues config.systemd.network.networks;
  keepsItsRoute = network: network.networkConfig ? IPv6AcceptRA
    || lib.any isIPv6 (network.gateway ++ lib.toList (network.networkConfig.Gateway or [ ]) ++ lib.catAttrs "Gateway" network.routes);
in
{
  config = lib.mkMerge [
    # Firewalls and etcd's peer check know a node by its address, but with a second one (SLAAC, a privacy
    # address, another link) the kernel may choose that as the source.
    (lib.mkIf ((kubegen.etcd.enable || kubegen.kube-apiserver.enable) && kubegen.peers.known != { }) {
      systemd.services.kubegen-source-address = nftTable "kubegen-source-address" "Reach other nodes from this node's own address" ''
        chain postrouting {
          type nat hook postrouting priority srcnat - 10;
          oifname != "lo" tcp dport ${nftSet guarded} ${family} daddr ${nftSet peers} ${family} saddr != ${address} fib saddr type local snat ${family} to ${address}
        }
      '';
    })

    # A host that forwards ignores router advertisements unless told otherwise, and loses its default route.
    # dhcpcd and NetworkManager read them by themselves.
    (lib.mkIf needsAdvertisements {
      boot.kernel.sysctl = lib.mkIf (!networking.useNetworkd) (lib.genAttrs
        (map (name: "net.ipv6.conf.${lib.replaceStrings [ "." ] [ "/" ] name}.accept_ra") uplinks)
        (_: lib.mkDefault 2));

      systemd.network.networks = lib.mkIf networking.useNetworkd (lib.genAttrs
        (map (name: "40-${name}") (lib.intersectLists uplinks (lib.attrNames networking.interfaces))
          ++ lib.optionals networking.useDHCP [ "99-ethernet-default-dhcp" "99-wireless-client-dhcp" ])
        (_: { networkConfig.IPv6AcceptRA = lib.mkDefault true; }));

      warnings = lib.optional (config.systemd.network.enable && networks != [ ] && !lib.any keepsItsRoute networks) ''
        kubegen turns IPv6 forwarding on, and systemd-networkd then ignores router advertisements. Give the uplink in
        systemd.network.networks an IPv6 gateway, or set networkConfig.IPv6AcceptRA.
      '';
    })
  ];
}
