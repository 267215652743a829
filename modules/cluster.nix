# The facts that the components share: the cluster, this node's place in it, and the packages.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ./lib.nix { inherit config lib pkgs utils; }) option ports url;
  inherit (config) kubegen;
  inherit (kubegen) cluster;

  row = cluster.nodes.${kubegen.node.name} or { };
  strings = types.listOf types.str;
  found = lib.versions.majorMinor kubegen.packages.kubernetes.version;
  runsKubernetes = lib.any (component: kubegen.${component}.enable)
    [ "kube-apiserver" "kube-controller-manager" "kube-scheduler" "kubelet" "kube-proxy" ];
in
{
  options.kubegen = {
    enable = option types.bool (runsKubernetes || kubegen.etcd.enable || kubegen.k3s.enable)
      "Whether this host is part of a cluster. It is once any component is enabled.";

    cluster = {
      name = option types.str "kubernetes" "The cluster's name.";
      kubernetesVersion = option (types.nullOr types.str) null "The minor version that the packages must have.";
      serial = option types.ints.positive 1 "Rises with each change to the in-cluster state.";
      apiServers = option strings [ ] "The primary address of each control plane.";
      etcdMembers = option (types.attrsOf types.str) { } "The primary address of each etcd member.";
      # A submodule for each row would make every host's evaluation grow with the cluster.
      nodes = option (types.lazyAttrsOf types.raw) { }
        "Each node's `addresses`, `podRanges`, `labels` and `taints`, by its name.";
      network = {
        pods = option strings [ ] "The pod range of each family, the primary first.";
        services = option strings [ "10.96.0.0/16" ] "The service range of each family, in the same order.";
        dns = option (types.nullOr types.str) null "The address of the cluster's DNS Service.";
        domain = option types.str "cluster.local" "The cluster's DNS domain.";
        nodePorts = option types.str "30000-32767" "The range for NodePort Services.";
        upstreamDNS = option strings [ ] "Resolvers for names outside the cluster; the host's when empty.";
        cni = option (types.enum [ "routed" "cilium" "flannel" "none" ]) "none" "The pod network.";
      };
    };

    node = {
      name = option types.str config.networking.hostName "This node's name, as in its certificates.";
      addresses = option strings (row.addresses or [ ]) "Its address in each family, the primary first.";
      podRanges = option strings (row.podRanges or [ ]) "Its share of each pod range.";
      interface = option (types.nullOr types.str) null "Its link to the other nodes; found when null.";
      apiServer = option (types.nullOr types.str)
        (if kubegen.api-balancer.enable then url "127.0.0.1" ports.api-balancer.port
        else lib.mapNullable (address: url address ports.api.port) (lib.findFirst (_: true) null cluster.apiServers))
        "Where its kubelet and kube-proxy find the API.";
    };

    packages = {
      kubernetes = lib.mkPackageOption pkgs "kubernetes" { };
      etcd = lib.mkPackageOption pkgs "etcd" { };
    };
  };

  config = lib.mkIf kubegen.enable {
    assertions = [{
      assertion = runsKubernetes -> cluster.kubernetesVersion != null -> found == cluster.kubernetesVersion;
      message = ''
        kubegen.cluster.kubernetesVersion is ${toString cluster.kubernetesVersion}, but kubegen.packages.kubernetes is ${found}.
        To upgrade, raise `kubernetesVersion` in the inventory, one minor version at a time. To stay, add a
        second nixpkgs that has that version to the flake's inputs, and set
          kubegen.packages.kubernetes = inputs.nixpkgs-kubernetes.legacyPackages.''${pkgs.stdenv.hostPlatform.system}.kubernetes;
      '';
    }];

    systemd.targets.kubernetes = {
      description = "Kubernetes";
      wantedBy = [ "multi-user.target" ];
    };
  };
}
