# All that the lab changes in a host's configuration.
{ config, options, lib, pkgs, ... }:
let
  inherit (config.kubegen) node;
  inFamily = isIPv6: prefixLength: lib.mkDefault
    (map (address: { inherit address prefixLength; }) (lib.filter (address: lib.hasInfix ":" address == isIPv6) node.addresses));
in
{
  config = lib.optionalAttrs (options ? kubegen) {
    # A node shares the machine's kernel and disk, and may lack CAP_SYS_RESOURCE.
    kubegen.containerd.settings.plugins."io.containerd.grpc.v1.cri".restrict_oom_score_adj = true;
    kubegen.kube-proxy.settings.conntrack.maxPerCore = 0;
    kubegen.kubelet.settings = {
      evictionHard = lib.genAttrs [ "nodefs.available" "nodefs.inodesFree" "imagefs.available" "imagefs.inodesFree" ] (_: "0%");
      imageGCHighThresholdPercent = 100;
      failCgroupV1 = false;
    };
    # The first release lacks this option.
    kubegen.operations = lib.optionalAttrs (options.kubegen.operations ? diskPercent) { diskPercent = 100; };

    # This check needs a kernel as a library. Here the real kernel gets the rules.
    networking.nftables.checkRuleset = false;

    # What a machine's own configuration would bring: its addresses, and an image for the tests' pods.
    networking.interfaces.eth1 = { ipv4.addresses = inFamily false 24; ipv6.addresses = inFamily true 64; };
    kubegen.containerd.images.busybox = lib.mkDefault (pkgs.dockerTools.buildImage {
      name = "kubegen.invalid/busybox";
      tag = "test";
      compressor = "none";
      config.Env = [ "PATH=${pkgs.busybox}/bin" ];
    });

    lab.facts = {
      keyDir = config.kubegen.keys.dir;
      runs = lib.filter (component: config.kubegen.${component}.enable) [ "etcd" "kube-apiserver" "kubelet" ];
      inherit (config.kubegen.cluster) network;
      inherit (node) addresses apiServer podRanges;
      vip = config.kubegen.vip.addresses;
    };
  };
}
