# Lets pods scrape the programs that run on the hosts, and tells them where those are.
{ config, kubegenLib, lib, ... }:
let
  inherit (kubegenLib) hostPort isIPv6 ports;
  inherit (config) kubegen;
  inherit (kubegen) cluster k3s node programs;

  address = lib.head node.addresses;
  # These must stay on the loopback address too, and take only one.
  everywhere = if isIPv6 address then "::" else "0.0.0.0";
  proxyAddress = hostPort everywhere ports.kube-proxy-metrics.scrapedAt;

  isMember = row: lib.elem (lib.head row.addresses) (lib.attrValues cluster.etcdMembers);
  isControlPlane = row: lib.elem (lib.head row.addresses) cluster.apiServers;
  # Only control planes ask, and they run it if any node does.
  hasProxy = row: programs.kube-proxy.enable && (k3s.enable || row ? podRanges);

  # A Service without a selector, and its slices, which hold at most 1,000 endpoints each.
  published = entry: runs:
    let
      inherit (ports.${entry}) program;
      name = "${program}-metrics";
      labels."kubegen.io/metrics" = program;
      port = { name = "http-metrics"; port = ports.${entry}.scrapedAt; protocol = "TCP"; };
      endpoints = lib.mapAttrsToList
        (nodeName: row: { inherit nodeName; addresses = lib.take 1 row.addresses; conditions.ready = true; })
        (lib.filterAttrs (_: runs) cluster.nodes);
      slice = index: {
        apiVersion = "discovery.k8s.io/v1";
        kind = "EndpointSlice";
        metadata = {
          name = "${name}-${toString index}";
          namespace = "kube-system";
          labels = labels // { "kubernetes.io/service-name" = name; "endpointslice.kubernetes.io/managed-by" = "kubegen.io"; };
        };
        addressType = if isIPv6 address then "IPv6" else "IPv4";
        ports = [ port ];
        endpoints = lib.sublist (1000 * index) 1000 endpoints;
      };
      service = {
        apiVersion = "v1";
        kind = "Service";
        metadata = { inherit labels name; namespace = "kube-system"; };
        spec = { clusterIP = "None"; ports = [ port ]; };
      };
    in
    lib.optional (endpoints != [ ]) service ++ lib.genList slice ((lib.length endpoints + 999) / 1000);
in
{
  options.kubegen.metrics.enable = lib.mkEnableOption
    "scraping of etcd, the scheduler, the controller manager and kube-proxy from pods. Give every host the same";

  config = lib.mkIf (kubegen.enable && kubegen.metrics.enable) {
    assertions = [{
      assertion = config.networking.firewall.enable;
      message = "With networking.firewall off, anybody could read etcd's and kube-proxy's metrics. Turn it on, or remove `metrics`.";
    }];

    kubegen = {
      programs = lib.genAttrs [ "kube-controller-manager" "kube-scheduler" ] (_: { defaults.bind-address = lib.mkForce everywhere; }) // {
        etcd.defaults = lib.mkIf (!k3s.enable) { listen-metrics-urls = "http://${hostPort address ports.etcd-metrics.scrapedAt}"; };
        kube-proxy.defaults = lib.mkIf k3s.enable { metrics-bind-address = proxyAddress; };
      };
      kube-proxy.settings.metricsBindAddress = lib.mkDefault proxyAddress;
      k3s.settings = lib.mkIf (k3s.enable && isControlPlane node) { etcd-expose-metrics = lib.mkDefault true; };

      manifests.objects.kubegen-metrics = lib.concatLists (lib.mapAttrsToList published {
        etcd-metrics = isMember;
        kube-controller-manager = isControlPlane;
        kube-scheduler = isControlPlane;
        kube-proxy-metrics = hasProxy;
      });
    };
  };
}
