# Prepares the host for a pod network that installs itself: Cilium, or the user's own.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) portsFor;
  inherit (config.kubegen) cluster containerd pod-network;
  inherit (cluster.network) cni;

  binaries = "/opt/cni/bin";
  configuration = "/etc/cni/net.d";
in
{
  config = lib.mkIf (pod-network.enable && (cni == "cilium" || cni == "none")) (lib.mkMerge [
    {
      # Real, writable folders. Only the standard plug-ins are ever replaced; what others put there stays.
      systemd.services.kubegen-cni-plugins = {
        description = "Provide the standard CNI plug-ins";
        wantedBy = [ "kubernetes.target" ];
        before = [ "containerd.service" "k3s.service" ];
        serviceConfig = { Type = "oneshot"; RemainAfterExit = true; };
        script = ''
          mkdir -p ${binaries} ${configuration}
          cp --dereference --remove-destination ${pkgs.cni-plugins}/bin/* ${binaries}
        '';
      };

      kubegen.containerd.settings = lib.mkIf containerd.enable {
        plugins."io.containerd.grpc.v1.cri".cni = { bin_dir = binaries; conf_dir = configuration; };
      };

      networking.firewall.checkReversePath = lib.mkOverride 900 (if cni == "cilium" then false else "loose");
    }

    (lib.mkIf (cni == "cilium") {
      kubegen.firewall.open = portsFor "cilium" ++ portsFor "cilium-${toString cluster.network.tunnel}";
      # Its proxy takes the pods' packets in on the host, at ports of its own choosing.
      networking.firewall.trustedInterfaces = [ "cilium_host" "cilium_net" ];

      # The agent looks for modules under /lib/modules, which NixOS does not have.
      boot.kernelModules = [ "cls_bpf" "sch_ingress" "vxlan" "xfrm_user" "xt_CT" "xt_TPROXY" "xt_mark" "xt_socket" ];
      boot.kernel.sysctl = lib.genAttrs
        (map (name: "net.ipv4.conf.${name}.rp_filter") [ "all" "cilium_*" "lxc*" ])
        (_: lib.mkOverride 900 0);
    })

    # With this setting on, the kernel drops the packets that Cilium marks for its proxy. Tailscale turns it on
    # at each start, to pass a strict reverse-path check, which is off here. If it cannot, it only logs that.
    (lib.mkIf (cni == "cilium" && config.services.tailscale.enable) {
      boot.kernel.sysctl."net.ipv4.conf.all.src_valid_mark" = lib.mkOverride 900 0;
      systemd.services.tailscaled.serviceConfig.ReadOnlyPaths = [ "/proc/sys/net/ipv4/conf/all/src_valid_mark" ];
    })
  ]);
}
