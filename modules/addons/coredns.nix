# The image is built on each node under one constant name, so nodes on different generations can all run it.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) clusterRoleBinding constants;
  inherit (config.kubegen.cluster) network nodes;
  cfg = config.kubegen.coredns;

  image = { name = "kubegen.invalid/coredns"; tag = "nix"; };
  labels.k8s-app = "kube-dns";
  metadata = { name = "coredns"; namespace = "kube-system"; inherit labels; };
  # An unprivileged port, so that the container needs no capability.
  port = 1053;

  tolerated = [ "CriticalAddonsOnly" constants.controlPlaneLabel ];
  tolerates = taint: taint.effect == "PreferNoSchedule" || lib.elem taint.key tolerated;
  admits = row: row ? podRanges && lib.all tolerates (row.taints or [ ]);
  spread = if lib.count admits (lib.attrValues nodes) > 1 then 2 else 1;

  container = {
    name = "coredns";
    image = "${image.name}:${image.tag}";
    imagePullPolicy = "Never";
    args = [ "-conf" "/etc/coredns/Corefile" ];
    ports = [
      { name = "dns"; containerPort = port; protocol = "UDP"; }
      { name = "dns-tcp"; containerPort = port; protocol = "TCP"; }
      { name = "metrics"; containerPort = 9153; protocol = "TCP"; }
    ];
    livenessProbe = { httpGet = { path = "/health"; port = 8080; }; initialDelaySeconds = 60; failureThreshold = 5; timeoutSeconds = 5; };
    readinessProbe = { httpGet = { path = "/ready"; port = 8181; }; periodSeconds = 2; timeoutSeconds = 3; };
    resources = { requests = { cpu = "100m"; memory = "70Mi"; }; limits.memory = "512Mi"; };
    securityContext = {
      allowPrivilegeEscalation = false;
      capabilities.drop = [ "ALL" ];
      readOnlyRootFilesystem = true;
      runAsNonRoot = true;
      runAsUser = 65532;
    };
    volumeMounts = [{ name = "config"; mountPath = "/etc/coredns"; readOnly = true; }];
  };

  pod = {
    containers = [ container ];
    dnsPolicy = "Default";
    priorityClassName = "system-cluster-critical";
    securityContext.seccompProfile.type = "RuntimeDefault";
    serviceAccountName = metadata.name;
    tolerations = map (key: { inherit key; operator = "Exists"; }) tolerated;
    # The second pod waits for a second node. Otherwise both would start, and stay, on the first that is Ready.
    topologySpreadConstraints = [{
      labelSelector.matchLabels = labels;
      matchLabelKeys = [ "pod-template-hash" ];
      maxSkew = 1;
      minDomains = spread;
      nodeTaintsPolicy = "Honor";
      topologyKey = "kubernetes.io/hostname";
      whenUnsatisfiable = "DoNotSchedule";
    }];
    volumes = [{ name = "config"; configMap.name = metadata.name; }];
  };

  objects = [
    { apiVersion = "v1"; kind = "ServiceAccount"; inherit metadata; }
    {
      apiVersion = "rbac.authorization.k8s.io/v1";
      kind = "ClusterRole";
      metadata.name = "system:coredns";
      rules = [
        { apiGroups = [ "" ]; resources = [ "endpoints" "namespaces" "pods" "services" ]; verbs = [ "list" "watch" ]; }
        { apiGroups = [ "discovery.k8s.io" ]; resources = [ "endpointslices" ]; verbs = [ "list" "watch" ]; }
      ];
    }
    (clusterRoleBinding "system:coredns" "system:coredns" [{ kind = "ServiceAccount"; inherit (metadata) name namespace; }])
    { apiVersion = "v1"; kind = "ConfigMap"; inherit metadata; data.Corefile = cfg.corefile; }
    {
      apiVersion = "v1";
      kind = "Service";
      metadata = metadata // { name = "kube-dns"; };
      spec = {
        clusterIP = network.dns;
        selector = labels;
        ports = map (each: { inherit (each) name protocol; port = if each.containerPort == port then 53 else each.containerPort; targetPort = each.name; }) container.ports;
      };
    }
    {
      apiVersion = "apps/v1";
      kind = "Deployment";
      inherit metadata;
      spec = {
        inherit (cfg) replicas;
        selector.matchLabels = labels;
        template = { metadata = { inherit labels; }; spec = pod; };
      };
    }
  ];
in
{
  options.kubegen.coredns = {
    enable = lib.mkEnableOption "CoreDNS: its image on this node and, from a control plane, its Deployment";
    package = lib.mkPackageOption pkgs "coredns" { };
    replicas = mkOption {
      type = types.ints.positive;
      default = spread;
      defaultText = lib.literalMD "2, or 1 while only one node can run it";
      example = 3;
      description = "How many pods run it. They are spread over the nodes.";
    };
    corefile = mkOption {
      type = types.lines;
      default =
        ''
          .:${toString port} {
            errors
            health {
              lameduck 5s
            }
            ready
            kubernetes ${network.domain} in-addr.arpa ip6.arpa {
              pods insecure
              fallthrough in-addr.arpa ip6.arpa
              ttl 30
            }
            prometheus :9153
            forward . ${if network.upstreamDNS == [ ] then "/etc/resolv.conf" else toString network.upstreamDNS}
            cache 30
            loop
            reload
            loadbalance
          }
        '';
      defaultText = lib.literalMD "serves the cluster's domain, and forwards the rest";
      example = ".:1053 {\n  kubernetes cluster.local\n  health\n  ready\n}";
      description = "The whole Corefile. It must listen on port ${toString port}.";
    };
  };

  config = lib.mkIf cfg.enable {
    kubegen.manifests.objects.kubegen-coredns = objects;
    kubegen.containerd.restart.coredns = container.name;
    kubegen.containerd.images.coredns = pkgs.dockerTools.buildImage (image // {
      compressor = "none";
      config.Entrypoint = [ "${cfg.package}/bin/coredns" ];
    });
  };
}
