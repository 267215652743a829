# k3s' config.yaml. All servers get the same cluster settings; an agent refuses to start on any of them.
{ config, kubegenLib, lib, isServer }:
let
  inherit (kubegenLib) commas flags isIPv6 resolvConf;
  inherit (config) kubegen;
  inherit (kubegen) cluster node;
  inherit (cluster) network;

  row = kubegen.peers.known.${node.name} or { };
  arguments = name: map (lib.removePrefix "--") (flags kubegen.programs.${name}.flags);

  everyNode = {
    node-name = node.name;
    node-ip = commas node.addresses;
    # kubegen-apply sets the labels, which k3s would give only once and only if a kubelet may.
    node-taint = map (taint: "${taint.key}${lib.optionalString (taint ? value) "=${taint.value}"}:${taint.effect}") (row.taints or [ ]);
    flannel-iface = node.interface;
    resolv-conf = if network.upstreamDNS == [ ] then null else resolvConf network.upstreamDNS;
    kubelet-arg = arguments "kubelet";
    kube-proxy-arg = arguments "kube-proxy";
  };

  servers = {
    advertise-address = lib.head node.addresses;
    cluster-cidr = commas network.pods;
    service-cidr = commas network.services;
    cluster-dns = network.dns;
    cluster-domain = network.domain;
    service-node-port-range = network.nodePorts;
    secrets-encryption = true;
    write-kubeconfig-mode = "0600";
    etcd-arg = arguments "etcd";
    kube-controller-manager-arg = arguments "kube-controller-manager";
    kube-scheduler-arg = arguments "kube-scheduler";
    kube-apiserver-arg = arguments "kube-apiserver";
  } // (if network.cni == "flannel" then { flannel-ipv6-masq = lib.any isIPv6 network.pods; }
  else { flannel-backend = "none"; disable-network-policy = true; });

  agentKnows = key: _: null != builtins.match
    "debug|v|vmodule|log|alsologtostderr|bind-address|enable-pprof|selinux|lb-server-port|protect-kernel-defaults|with-node-id|docker|rootless|prefer-bundled-bin|node-.*|image-.*|container-runtime-endpoint|default-runtime|disable-default-registry-endpoint|disable-apiserver-lb|nonroot-devices|pause-image|snapshotter|private-registry|airgap-extra-registry|resolv-conf|flannel-(iface|conf|cni-conf)|kubelet-arg|kube-proxy-arg|vpn-auth-file"
    key;

  # The user's arguments for a component come after ours, and so win without replacing them.
  combine = key: values: if lib.hasSuffix "-arg" key then lib.concatMap lib.toList values else lib.last values;
in
lib.filterAttrs (_: value: value != null && value != [ ]) (lib.zipAttrsWith combine
  (if isServer then [ everyNode servers kubegen.k3s.settings ] else [ everyNode (lib.filterAttrs agentKnows kubegen.k3s.settings) ]))
