{ config, lib, pkgs, utils, ... }:
{
  _module.args.kubegenLib = import ./lib.nix { inherit config lib pkgs utils; };

  # Lists in the units merge in this order. Another order would restart services, so add at the end.
  imports = [
    ./node/api-balancer.nix
    ./cluster.nix
    ./node/containerd.nix
    ./addons/coredns.nix
    ./etcd
    ./network/external-cni.nix
    ./network/firewall.nix
    ./k3s
    ./keys/sets.nix
    ./keys
    ./control-plane/kube-apiserver.nix
    ./control-plane/kube-controller-manager.nix
    ./network/kube-proxy.nix
    ./control-plane/kube-scheduler.nix
    ./node/kubelet.nix
    ./node/kubelet-bootstrap.nix
    ./apply.nix
    ./addons/nvidia.nix
    ./control-plane/oidc.nix
    ./node/operations.nix
    ./node/persistence.nix
    ./network/pod-network.nix
    ./node/registries.nix
    ./addons/storage.nix
    ./addons/tailscale.nix
    ./network/uplink.nix
    ./control-plane/vip.nix
    ./keys/expiry.nix
    ./etcd/snapshots.nix
    ./node/trial.nix
    ./node/host.nix
    ./network/proxy.nix
    ./programs
    ./network/policy.nix
    ./addons/load-balancer.nix
    ./addons/local-storage.nix
    ./etcd/upkeep.nix
    ./etcd/upload.nix
    ./addons/metrics.nix
    ./control-plane/scratch.nix
    ./network/addresses.nix
    ./network/forwarding.nix
    ./network/wireguard.nix
    ./control-plane/node-limits.nix
    ./network/peers.nix
  ];
}
