# What a small VM with no network, no GPU and none of the host's own files cannot take from the inventory.
{ config, lib, pkgs, ... }:
let
  inherit (config.kubegen) k3s kubelet;
  unreserved = { kubeReserved = lib.mkForce null; systemReserved = lib.mkForce null; };

  busybox = pkgs.dockerTools.buildImage {
    name = "kubegen.invalid/busybox";
    tag = "test";
    compressor = "none";
    config.Env = [ "PATH=${pkgs.busybox}/bin" ];
  };
in
{
  kubegen = {
    node.interface = lib.mkForce null;
    kubelet.settings = unreserved;
    k3s.kubeletSettings = unreserved;
    keys.sealed = lib.mkForce null;
    nvidia.enable = lib.mkForce false;
    tailscale.enable = false;

    # No chart or image can be fetched, so the built-in pod network and DNS stand in for any other.
    manifests.charts = lib.mkForce { };
    manifests.objects.kubegen-metallb = lib.mkForce [ ];
    cluster.network.cni = lib.mkForce (if k3s.enable then "flannel" else "routed");
    coredns.enable = lib.mkForce kubelet.enable;
    kube-proxy.enable = lib.mkForce kubelet.enable;
    k3s.settings.disable-kube-proxy = lib.mkForce null;
    k3s.disable = lib.mkForce [ "traefik" ];
    # CoreDNS needs some upstream to start. Nothing answers at this one, and the test asks it nothing.
    cluster.network.upstreamDNS = lib.mkForce [ "203.0.113.53" ];

    containerd.images.busybox = busybox;
  };

  services.k3s.images = lib.mkIf k3s.enable [ busybox k3s.package.airgap-images ];
}
