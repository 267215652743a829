# What kubegen's operations need on a host: its own account of itself, and of its health.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) commas constants hostPort internalOption nodeProgram nodeWords script;
  inherit (config) kubegen;
  inherit (kubegen) cluster node;
  inherit (config.services) k3s;

  minor = package: lib.versions.majorMinor package.version;

  # k3s takes the loopback address of the node's first family.
  local = address:
    if k3s.enable && address == "127.0.0.1" then "localhost" else if lib.elem address [ "0.0.0.0" "::" ] then "127.0.0.1" else address;
  # k3s ends with any other of its parts, but goes on while no server lets its kubelet start.
  runs = program: kubegen.${program}.enable || program == "kubelet" && kubegen.k3s.enable;
  probe = program: entry: scheme: path: lib.optionals (runs program) (map
    ({ address, port }: { service = program; url = "${scheme}://${hostPort (local address) port}/${path}"; })
    kubegen.sockets.${entry});
  probes = probe "kube-controller-manager" "kube-controller-manager" "https" "healthz"
    ++ probe "kube-scheduler" "kube-scheduler" "https" "healthz"
    ++ probe "kubelet" "kubelet-health" "http" "healthz"
    ++ probe "kube-proxy" "kube-proxy-health" "http" "livez";

  health = script "kubegen-health" { runtimeInputs = [ config.systemd.package ]; text = "exec ${lib.getExe nodeProgram} health"; };

  kubernetes = minor (if k3s.enable then k3s.package else kubegen.packages.kubernetes);
  checkVersions = nodeWords "check-versions" {
    kubernetes = if kubegen.kube-apiserver.enable || k3s.enable && k3s.role == "server" then kubernetes else null;
    etcdctl = if kubegen.etcd.enable then "${kubegen.packages.etcd}/bin/etcdctl" else null;
  };
in
{
  options.kubegen.operations.diskPercent = mkOption {
    type = types.ints.between 1 100;
    default = constants.defaults.diskPercent;
    example = 95;
    description = "How full one of this host's disks is when `kubegen status` reports it.";
  };
  options.kubegen.operations.facts = internalOption (types.attrsOf types.str) { }
    "What `kubegen deploy` compares between the running system and the next.";
  options.kubegen.operations.effects = internalOption (types.attrsOf types.str) { }
    "What this system does that may cut something off. A plan says each when it is new to a node.";
  options.kubegen.operations.probes = internalOption (types.listOf types.attrs) [ ]
    "More ports that `kubegen-health` asks.";
  options.kubegen.operations.learnt = internalOption (types.listOf types.str) [ ]
    "The files without which this node does not know the others.";
  options.kubegen.operations.rendered = internalOption (types.attrsOf types.str) { }
    "Digests of the generated files, by which `kubegen status` knows what this host runs.";

  config = lib.mkIf kubegen.enable {
    kubegen.operations.facts = {
      PROTOCOL = toString constants.protocol;
      NODE = node.name;
      CLUSTER = cluster.name;
      KEY_DIR = kubegen.keys.dir;
      ETCD_DIR = config.services.etcd.dataDir;
      KUBERNETES = kubernetes;
      KUBELET = minor (if k3s.enable then k3s.package else kubegen.kubelet.package);
      PODS = commas cluster.network.pods;
      SERVICES = commas cluster.network.services;
      DOMAIN = cluster.network.domain;
      MEMBERS = commas (lib.attrNames cluster.etcdMembers);
      PEERS = if kubegen.peers.follow then "published" else commas (lib.mapAttrsToList (name: row: "${name}/${toString (lib.take 1 row.addresses)}") cluster.nodes);
      DISK_PERCENT = toString kubegen.operations.diskPercent;
      CNI = cluster.network.cni;
      RENDERED = commas (lib.attrValues kubegen.operations.rendered);
    } // lib.optionalAttrs kubegen.etcd.enable { ETCD = minor kubegen.packages.etcd; }
    // lib.mapAttrs' (name: lib.nameValuePair "EFFECT_${lib.toUpper name}") kubegen.operations.effects;

    system.preSwitchChecks.kubegen-versions = toString checkVersions;

    environment.etc."kubegen/node".text = lib.toShellVars kubegen.operations.facts + "\n";
    environment.etc."kubegen/health.json".text = builtins.toJSON {
      units = lib.optional kubegen.kubelet.enable "containerd.service";
      inherit (kubegen.operations) learnt;
      probes = probes ++ kubegen.operations.probes;
    };
    # With `host`, kubegen asks the cluster's DNS.
    environment.systemPackages = [ health nodeProgram pkgs.host ];
  };
}
