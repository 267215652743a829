# The facts that the components share: the cluster, this node's place in it, and the packages.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants nullableOption ports url;
  inherit (config) kubegen;
  inherit (kubegen) cluster;

  row = kubegen.peers.known.${kubegen.node.name} or { };
  strings = types.listOf types.str;
  source = kubegen.packages.kubernetesSource;
  found = lib.versions.majorMinor kubegen.packages.kubernetes.version;
  isRelease = package: cluster.kubernetesRelease != null -> lib.head (lib.splitString "+" package.version) == cluster.kubernetesRelease;
  suits = package: lib.versions.majorMinor package.version == cluster.kubernetesVersion && isRelease package;
  running = if kubegen.k3s.enable then kubegen.k3s.package else kubegen.packages.kubernetes;
  runsKubernetes = lib.any (component: kubegen.${component}.enable)
    [ "kube-apiserver" "kube-controller-manager" "kube-scheduler" "kubelet" "kube-proxy" ];
in
{
  options.kubegen = {
    enable = mkOption {
      type = types.bool;
      default = runsKubernetes || kubegen.etcd.enable || kubegen.k3s.enable;
      defaultText = lib.literalMD "once any component is enabled";
      description = "Whether this host is part of a cluster.";
    };

    cluster = {
      name = mkOption {
        type = types.str;
        default = "kubernetes";
        example = "production";
        description = "The cluster's name.";
      };
      kubernetesVersion = nullableOption types.str "1.36"
        "The minor version that the packages must have.";
      kubernetesRelease = nullableOption types.str "1.36.4"
        "The very release that the packages must be. Any of that minor version will do when null.";
      serial = mkOption {
        type = types.ints.positive;
        default = 1;
        internal = true;
        description = "Rises with each change to the in-cluster state.";
      };
      apiServers = mkOption {
        type = strings;
        default = [ ];
        example = [ "192.0.2.11" ];
        description = "The primary address of each control plane.";
      };
      etcdMembers = mkOption {
        type = types.attrsOf types.str;
        default = { };
        example = { cp1 = "192.0.2.11"; };
        description = "The primary address of each etcd member.";
      };
      operators = mkOption {
        type = strings;
        default = [ ];
        example = [ "first" "second" ];
        description = "Whose certificates from `kubegen kubeconfig` make them cluster-admin; everyone's when empty.";
      };
      nodes = mkOption {
        type = types.lazyAttrsOf (import ./node/row.nix lib);
        default = { };
        example = { cp1 = { addresses = [ "192.0.2.11" ]; podRanges = [ "10.244.0.0/24" ]; labels.tier = "web"; }; };
        description = "Each node's `addresses`, `podRanges`, `labels` and `taints`, by its name.";
      };
      network = {
        pods = mkOption {
          type = strings;
          default = [ ];
          example = [ "10.244.0.0/16" ];
          description = "The pod range of each family, the primary first.";
        };
        services = mkOption {
          type = strings;
          default = [ constants.defaults.services ];
          example = [ "10.96.0.0/16" "fd00:10:96::/112" ];
          description = "The service range of each family, in the same order.";
        };
        dns = nullableOption types.str "10.96.0.10"
          "The address of the cluster's DNS Service.";
        domain = mkOption {
          type = types.str;
          default = constants.defaults.domain;
          example = "k8s.internal";
          description = "The cluster's DNS domain.";
        };
        nodePorts = mkOption {
          type = types.str;
          default = lib.concatMapStringsSep "-" toString constants.defaults.nodePorts;
          example = "20000-32767";
          description = "The range for NodePort Services.";
        };
        upstreamDNS = mkOption {
          type = strings;
          default = [ ];
          example = [ "192.0.2.53" ];
          description = "Resolvers for names outside the cluster; the host's when empty.";
        };
        cni = mkOption {
          type = types.enum [ "routed" "cilium" "flannel" "none" ];
          default = "none";
          example = "routed";
          description = "The pod network.";
        };
        tunnel = nullableOption (types.enum [ "vxlan" "wireguard" ]) "vxlan"
          "How the `routed` network reaches nodes on other links. WireGuard also encrypts, between all nodes.";
        reachableFrom = mkOption {
          type = strings;
          default = [ ];
          example = [ "192.0.2.128/25" ];
          description = "Who else may open connections to pods and ClusterIPs.";
        };
      };
    };

    node = {
      name = mkOption {
        type = types.str;
        default = config.networking.hostName;
        defaultText = lib.literalExpression "config.networking.hostName";
        example = "cp1";
        description = "This node's name, as in its certificates.";
      };
      addresses = mkOption {
        type = strings;
        default = row.addresses or [ ];
        defaultText = lib.literalMD "from its row in `kubegen.cluster.nodes`";
        example = [ "192.0.2.11" "2001:db8::11" ];
        description = "Its address in each family, the primary first.";
      };
      podRanges = mkOption {
        type = strings;
        default = row.podRanges or [ ];
        defaultText = lib.literalMD "from its row in `kubegen.cluster.nodes`";
        example = [ "10.244.0.0/24" ];
        description = "Its share of each pod range.";
      };
      interface = nullableOption types.str "enp1s0"
        "The network interface to the other nodes; detected when null.";
      apiServer = mkOption {
        type = types.nullOr types.str;
        default =
          if kubegen.api-balancer.enable then url "127.0.0.1" ports.api-balancer.port
          else lib.mapNullable (address: url address ports.api.port) (lib.findFirst (_: true) null cluster.apiServers);
        defaultText = lib.literalMD "its own balancer, else the one control plane";
        example = "https://192.0.2.10:6443";
        description = "Where its kubelet and kube-proxy find the API.";
      };
    };

    packages = {
      kubernetes = mkOption {
        type = types.package;
        default =
          if suits pkgs.kubernetes || source == null then pkgs.kubernetes
          else import ./node/from-source.nix pkgs source;
        defaultText = lib.literalMD "`pkgs.kubernetes` if that has the cluster's version, or else a build of `kubernetesSource`";
        example = lib.literalExpression "inputs.other-nixpkgs.legacyPackages.x86_64-linux.kubernetes";
        description = "The kubernetes package to use.";
      };
      kubernetesSource = mkOption {
        type = types.nullOr (types.submodule {
          options.version = mkOption { type = types.str; example = "1.35.4"; description = "The release."; };
          options.src = mkOption { type = types.raw; example = lib.literalExpression "inputs.kubernetes"; description = "Its source."; };
        });
        default = null;
        example = lib.literalExpression ''{ version = "1.35.4"; src = inputs.kubernetes; }'';
        description = "A release of Kubernetes, to be built where nixpkgs has another version.";
      };
      etcd = lib.mkPackageOption pkgs "etcd" { };
    };
  };

  config = lib.mkIf kubegen.enable {
    assertions = [
      {
        assertion = runsKubernetes -> cluster.kubernetesVersion != null -> found == cluster.kubernetesVersion;
        message = ''
          kubegen.cluster.kubernetesVersion is ${toString cluster.kubernetesVersion}, but kubegen.packages.kubernetes is ${found}.
          To upgrade, raise `kubernetesVersion` in the inventory, one minor version at a time. To stay, write it in
          full, like ${toString cluster.kubernetesVersion}.1, and write the key `nixpkgs`: Kubernetes is then built from its source.
          In a flake of your own, set kubegen.packages.kubernetesSource.
        '';
      }
      {
        assertion = runsKubernetes || kubegen.k3s.enable -> isRelease running;
        message = ''
          `kubernetesVersion` is ${toString cluster.kubernetesRelease}, but this host would run ${running.version}.
          Write "${toString cluster.kubernetesVersion}" to take the patch release that nixpkgs has.
        '' + lib.optionalString runsKubernetes ''
          To have that very release built, write the key `nixpkgs`, or in a flake of your own set kubegen.packages.kubernetesSource.
        '';
      }
    ];

    systemd.targets.kubernetes = {
      description = "Kubernetes";
      wantedBy = [ "multi-user.target" ];
    };
  };
}
