# A whole cluster without the generator. Every host imports this file and kubegen's `nixosModules.default`,
# and has one of the names below as its `networking.hostName`. The keys are yours to make and to deliver.
{ config, lib, ... }:
let
  controlPlanes = { cp1 = "192.0.2.11"; cp2 = "192.0.2.12"; cp3 = "192.0.2.13"; };
  isControlPlane = controlPlanes ? ${config.networking.hostName};
in
{
  kubegen = {
    cluster = {
      name = "by-hand";
      apiServers = lib.attrValues controlPlanes;
      etcdMembers = controlPlanes;
      network = { cni = "routed"; pods = [ "10.244.0.0/16" ]; services = [ "10.96.0.0/16" ]; dns = "10.96.0.10"; };
      nodes = {
        cp1 = { addresses = [ controlPlanes.cp1 ]; podRanges = [ "10.244.0.0/24" ]; };
        cp2 = { addresses = [ controlPlanes.cp2 ]; podRanges = [ "10.244.1.0/24" ]; };
        cp3 = { addresses = [ controlPlanes.cp3 ]; podRanges = [ "10.244.2.0/24" ]; };
        w1 = { addresses = [ "192.0.2.21" ]; podRanges = [ "10.244.3.0/24" ]; };
      };
    };

    etcd.enable = isControlPlane;
    kube-apiserver.enable = isControlPlane;
    kube-controller-manager.enable = isControlPlane;
    kube-scheduler.enable = isControlPlane;
    manifests.enable = isControlPlane; # applies CoreDNS, and gives each Node its pod range

    kubelet.enable = true;
    kube-proxy.enable = true;
    pod-network.enable = true;
    coredns.enable = true;
  };
}
