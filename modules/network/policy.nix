# NetworkPolicy on the `routed` network: kube-router, as a firewall only.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib)
    byFamily catalogue clusterRoleBinding extraArgsOption flags keyFile kubeconfig kubectlAnswers pair paths ports script
    service;
  inherit (config.kubegen) cluster kubelet node;
  inherit (cluster) network;
  cfg = config.kubegen.network-policy;

  name = "kube-router";
  stem = paths.network-policy;
  user = catalogue.leaves.network-policy.name;
  client = kubeconfig { inherit name stem; server = node.apiServer; };
  pods = byFamily network.pods;

  defaults = {
    kubeconfig = client;
    hostname-override = node.name;
    run-firewall = true;
    run-router = false;
    run-service-proxy = false;
    enable-ipv4 = pods.ip != [ ];
    enable-ipv6 = pods.ip6 != [ ];
    service-cluster-ip-range = network.services;
    service-node-port-range = network.nodePorts;
    health-port = ports.kube-router.port;
  };

  # kube-router finds these first on its path.
  restore = tool: script "${tool}-restore" {
    text = ./policy-rules.sh;
    runtimeInputs = [ pkgs.gawk pkgs.iptables ];
    runtimeEnv.TOOL = tool;
  };
  restorers = map restore [ "iptables" "ip6tables" ];

  remove = script "policy-remove" {
    runtimeInputs = restorers ++ [ pkgs.gnugrep pkgs.ipset ];
    text = ''
      iptables-restore --remove </dev/null
      ip6tables-restore --remove </dev/null
      ipset list -name | { grep -E '^(inet6:)?(KUBE-(SRC|DST)-|TMP-)' || true; } | while read -r name; do
        ipset destroy "$name"
      done
    '';
  };

  # Its rights come with the in-cluster state. While that is held back, `deploy` and `status` say so themselves.
  probe = {
    service = name;
    url = "http://127.0.0.1:${toString ports.kube-router.port}/healthz";
    permitted = [
      "${config.kubegen.packages.kubernetes}/bin/kubectl"
      "--kubeconfig=${kubeconfig { inherit name stem; server = node.apiServer; locate = keyFile; }}"
    ] ++ lib.splitString " " "--request-timeout=5s auth can-i list networkpolicies --all-namespaces";
  };

  reads = group: resources: { apiGroups = [ group ]; inherit resources; verbs = [ "get" "list" "watch" ]; };
in
{
  options.kubegen.network-policy = {
    enable = lib.mkEnableOption "NetworkPolicy on the `routed` network. Give every node the same";
    package = lib.mkPackageOption pkgs name { };
    extraArgs = extraArgsOption { iptables-sync-period = "1m"; };
  };

  config = lib.mkIf (cfg.enable && kubelet.enable) {
    assertions = [{
      assertion = network.cni == "routed";
      message = "kubegen.network-policy is for the routed pod network, and kubegen.cluster.network.cni is ${network.cni}.";
    }];

    systemd.services.${name} = lib.mkMerge [
      (service {
        description = "Enforce NetworkPolicy";
        # It gives up without its rights, and on a Node that has no addresses yet.
        gate = kubectlAnswers client [ "wait" "--timeout=5s" "--for=jsonpath={.status.addresses[0]}" "node/${node.name}" ];
        command = [ "${cfg.package}/bin/${name}" ] ++ flags (defaults // cfg.extraArgs);
      })
      {
        path = restorers ++ [ pkgs.ipset pkgs.iptables ];
        wants = [ "kubegen-policy.service" ];
        after = [ "kubegen-policy.service" ];
      }
    ];

    # The rules outlast a restart of kube-router. They go with this unit, which no switch or shutdown stops otherwise.
    systemd.services.kubegen-policy = {
      description = "Remove the rules for NetworkPolicy when it is turned off";
      wantedBy = [ "kubernetes.target" ];
      restartIfChanged = false;
      unitConfig.DefaultDependencies = false;
      serviceConfig = { Type = "oneshot"; RemainAfterExit = true; ExecStop = lib.getExe remove; };
    };

    kubegen.keys.consumers.${name} = [ paths.ca ] ++ pair stem;
    kubegen.operations.probes = [ probe ];
    kubegen.operations.effects.policy = "enforces NetworkPolicy";
    kubegen.manifests.objects.kubegen-network-policy = [
      {
        apiVersion = "rbac.authorization.k8s.io/v1";
        kind = "ClusterRole";
        metadata.name = user;
        rules = [
          (reads "" [ "namespaces" "nodes" "pods" "services" ])
          (reads "discovery.k8s.io" [ "endpointslices" ])
          (reads "networking.k8s.io" [ "networkpolicies" ])
        ];
      }
      (clusterRoleBinding user user [{ kind = "User"; name = user; }])
    ];
  };
}
