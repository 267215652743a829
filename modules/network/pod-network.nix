# What any pod network needs of the host, and `routed`: a bridge on each node, and static routes between them.
# With VXLAN, the routes to nodes on other links lead through that. wireguard.nix has routes of its own.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) byFamily constants isIPv6 nftNames nftSet nftTable nodeCommand nodeSets peers ports portsFor service;
  inherit (config.kubegen) cluster kube-proxy kubelet node wireguard;
  inherit (cluster) network;
  cfg = config.kubegen.pod-network;

  routed = network.cni == "routed";
  vxlan = routed && network.tunnel == "vxlan";
  podInterfaces = [ "cni0" "veth*" "flannel*" "cilium*" "lxc*" "cali*" ]
    ++ lib.optionals vxlan [ "kubegen4" "kubegen6" ] ++ lib.optional wireguard.enable "kubegen-wg*";
  pods = byFamily network.pods;
  overhead =
    if vxlan then constants.tunnelOverhead.${if pods.ip6 == [ ] then "4" else "6"}
    else if wireguard.enable then constants.tunnelOverhead.wireguard
    else 0;

  conflist = {
    cniVersion = "1.0.0";
    name = "kubegen";
    plugins = [
      {
        type = "bridge";
        bridge = "cni0";
        isDefaultGateway = true;
        hairpinMode = kubelet.settings.hairpinMode or null == "hairpin-veth";
        promiscMode = kubelet.settings.hairpinMode or null == "promiscuous-bridge";
        mtu = lib.mapNullable (mtu: mtu - overhead) cfg.mtu;
        ipam = {
          type = "host-local";
          ranges = map (subnet: [{ inherit subnet; }]) node.podRanges;
          dataDir = "/run/cni/networks"; # leases end with the pods, at a reboot
        };
      }
      { type = "portmap"; capabilities.portMappings = true; }
    ];
  };

  # The uplink's, where this host's configuration gives it.
  isUplink = name: addresses: name == node.interface || node.interface == null && lib.intersectLists addresses node.addresses != [ ];
  declared = lib.mapAttrsToList
    (name: link: if isUplink name (lib.catAttrs "address" (link.ipv4.addresses ++ link.ipv6.addresses)) then link.mtu else null)
    config.networking.interfaces;

  # Otherwise the machine knows, once it has its address.
  found = "/run/cni/kubegen";
  writeConflist = nodeCommand "cni-configuration" {
    command = "cni";
    settings = {
      inherit overhead;
      inherit (node) interface;
      address = lib.head node.addresses;
      configuration = conflist;
      file = "${found}/10-kubegen.conflist";
    };
    tools = [ pkgs.iproute2 ];
  };
  written = pkgs.writeTextDir "10-kubegen.conflist" (builtins.toJSON conflist);

  # There is one unit for each family.
  routes = family: address: services:
    let
      version = if isIPv6 address then 6 else 4;
      command = nodeCommand "keep-routes" {
        command = "routes";
        settings = {
          inherit address services;
          inherit (node) interface;
          family = version;
          known = if wireguard.enable then peers // { follows = false; rows = { }; } else peers;
          tunnel = if vxlan then { inherit overhead; inherit (cfg) mtu; inherit (ports.vxlan) port; pods = lib.elemAt node.podRanges family; } else null;
        };
        tools = [ pkgs.ethtool pkgs.iproute2 ];
      };
    in
    lib.nameValuePair "kubegen-routes-ipv${toString version}" (service {
      description = "Routes to the other nodes' IPv${toString version} pods";
      command = [ (lib.getExe command) ];
    });

  # Nodes have routes to all pods, so they see a pod's own address. The rest of the world sees its node's.
  masquerade = family: ranges:
    let
      nodes = "@kubelets-${family}";
      fromPods = "${family} saddr ${nftSet ranges}";
      closed = entry: "${fromPods} ${family} daddr @nodes-${family} ${entry.protocol} dport ${toString entry.port} return\n";
      asNode = "snat ${family} to ${lib.head (byFamily node.addresses).${family}}";
      mark = toString (lib.foldl' (mark: _: 2 * mark) 1 (lib.range 1 masqueradeBit));
      translated = target: ''
        meta mark & ${mark} != 0 ${family} daddr ${target} oifname != "lo" meta mark set meta mark ^ ${mark} ${asNode} fully-random
      '';
    in
    lib.optionalString (ranges != [ ]) ''
      # kube-proxy would take any address of the interface, and other nodes admit only the one that they know.
      chain services-${family} {
        type nat hook postrouting priority srcnat - 10;
        ${nftNames "oifname" [ "cni0" "kubegen4" "kubegen6" ] "return"}
        ${lib.concatMapStrings translated [ (nftSet ranges) nodes ]}
      }
      chain pods-${family} {
        type nat hook postrouting priority srcnat + 10;
        # These ports admit nodes alone, so no pod may borrow a node's address for them.
        ${lib.concatMapStrings closed [ ports.etcd-client ports.etcd-peer ports.vxlan ]}
        ${lib.optionalString vxlan ''
          # A router has no route back to a pod. And whatever enters the tunnel must be answered through it.
          ${fromPods} ${family} daddr ${nodes} rt ${family} nexthop != ${nodes} ${asNode}
          oifname { "kubegen4", "kubegen6" } ${family} saddr != ${nftSet ranges} masquerade
        ''}
        ${lib.optionalString wireguard.enable ''oifname "kubegen-wg*" ${family} saddr != ${nftSet ranges} ${asNode}''}
        ${fromPods} ${family} daddr != ${nftSet ranges} ${family} daddr != ${nodes} fib daddr type unicast masquerade
      }
      ${lib.optionalString wireguard.enable ''
        # While WireGuard is not up, other routes would carry these in the clear.
        chain plain-${family} {
          type filter hook postrouting priority filter;
          ${nftNames "oifname" [ "lo" "cni0" "kubegen-wg*" ] "accept"}
          ${family} daddr ${nftSet ranges} drop
          # A node that connects to another's NodePort is a client like any other.
          ct status dnat ct direction reply accept
          ${fromPods} ${family} daddr ${nodes} drop
        }
      ''}
    '';
  masqueradeBit = kube-proxy.settings.${if kube-proxy.settings.mode or "" == "nftables" then "nftables" else "iptables"}.masqueradeBit or 14;
in
{
  options.kubegen.pod-network = {
    enable = lib.mkEnableOption "the host's part of the pod network that `kubegen.cluster.network.cni` names";
    mtu = mkOption {
      type = types.nullOr types.ints.positive;
      default = lib.findFirst (mtu: mtu != null) null declared;
      defaultText = lib.literalMD "the uplink's, if `networking.interfaces` gives it";
      example = 9000;
      description = "The MTU between the nodes of the `routed` network. Pods get it, minus any tunnel's overhead. When null, it is read from the uplink at boot.";
    };
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    {
      boot.kernelModules = [ "br_netfilter" ];
      boot.kernel.sysctl = lib.mapAttrs (_: lib.mkOverride 900) ({
        "net.bridge.bridge-nf-call-iptables" = 1;
        "net.bridge.bridge-nf-call-ip6tables" = 1;
        "net.ipv4.conf.all.forwarding" = 1;
        "net.ipv4.ip_forward" = 1;
      } // lib.optionalAttrs (pods.ip6 != [ ]) {
        "net.ipv6.conf.all.forwarding" = 1;
      });

      networking.dhcpcd.denyInterfaces = podInterfaces;
      networking.networkmanager.unmanaged = map (name: "interface-name:${name}") podInterfaces;
      systemd.network.config.networkConfig = {
        ManageForeignRoutes = lib.mkDefault false;
        ManageForeignRoutingPolicyRules = lib.mkDefault false;
      };

      networking.firewall.extraForwardRules = lib.concatStrings (lib.mapAttrsToList
        (family: ranges: lib.optionalString (ranges != [ ]) ''
          ${family} saddr ${nftSet ranges} accept
          ${family} daddr ${nftSet ranges} accept
        '')
        pods);
    }

    (lib.mkIf routed {
      assertions = [{
        assertion = node.podRanges != [ ] && lib.length node.podRanges == lib.length node.addresses;
        message = "The routed pod network needs one of kubegen.node.podRanges for each of kubegen.node.addresses.";
      }];

      kubegen.firewall.open = lib.optionals vxlan (portsFor "routed-vxlan");
      kubegen.peers.tables = [ "kubegen-masquerade" ];
      kubegen.containerd.settings.plugins."io.containerd.grpc.v1.cri".cni.conf_dir = if cfg.mtu == null then found else "${written}";

      systemd.services = lib.listToAttrs (lib.imap0 (family: address: routes family address (lib.elemAt network.services family)) node.addresses) // {
        kubegen-cni = lib.mkIf (cfg.mtu == null) (lib.mkMerge [
          (service { description = "Give the pod network the uplink's MTU"; command = [ (lib.getExe writeConflist) ]; })
          { before = [ "containerd.service" ]; serviceConfig = { Restart = lib.mkForce "on-failure"; RemainAfterExit = true; }; }
        ]);
        kubegen-masquerade = nftTable "kubegen-masquerade" "Masquerade pods that leave the cluster"
          (nodeSets + lib.concatStrings (lib.mapAttrsToList masquerade pods));
      };
    })
  ]);
}
