{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) types;
  inherit (kubegenLib)
    commas credential extraArgsOption flags isIPv6 json kubeconfig kubectlAnswers pair paths script service
    settingsOption nullableOption;
  inherit (config.kubegen) cluster node packages;
  featureGates = config.kubegen.programs.kube-proxy.gates;
  cfg = config.kubegen.kube-proxy;

  name = "kube-proxy";
  stem = paths.kube-proxy;
  client =
    if cfg.kubeconfig != null then credential name cfg.kubeconfig
    else kubeconfig { inherit name stem; server = node.apiServer; };
  ipvs = cfg.settings.mode or null == "ipvs";
  scheduler = if cfg.settings.ipvs.scheduler or "" == "" then "rr" else cfg.settings.ipvs.scheduler;

  dropStaleChains = script "kube-proxy-stale-chains" { text = ./stale-chains.sh; runtimeInputs = [ pkgs.nftables ]; };

  # Given a configuration file, kube-proxy ignores all other flags without a word.
  ignored = lib.filter (flag: builtins.match "v|vmodule|log.*|hostname-override" flag == null) (lib.attrNames cfg.extraArgs);
in
{
  options.kubegen.${name} = {
    enable = lib.mkEnableOption name;
    kubeconfig = nullableOption types.str "kube/kube-proxy.kubeconfig"
      "A whole kubeconfig under `kubegen.keys.dir`, in place of the certificate that kubegen issues.";
    settings = settingsOption "KubeProxyConfiguration" { mode = "iptables"; } ({
      apiVersion = "kubeproxy.config.k8s.io/v1alpha1";
      kind = "KubeProxyConfiguration";
      clientConnection.kubeconfig = "${client}";
      clusterCIDR = commas cluster.network.pods;
      hostnameOverride = node.name;
      mode = if lib.versionAtLeast packages.kubernetes.version "1.31" then "nftables" else "iptables";
    } // lib.optionalAttrs (featureGates != { }) {
      inherit featureGates;
    } // lib.optionalAttrs (node.addresses != [ ]) {
      bindAddress = lib.head node.addresses;
      nodePortAddresses = map (address: "${address}/${if isIPv6 address then "128" else "32"}")
        (node.addresses ++ config.kubegen.vip.addresses);
    });
    extraArgs = extraArgsOption { v = 2; };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = ignored == [ ];
        message = "kube-proxy would ignore kubegen.kube-proxy.extraArgs.{${commas ignored}}. Use kubegen.kube-proxy.settings.";
      }
      {
        assertion = cfg.kubeconfig != null || node.apiServer != null;
        message = "kubegen.kube-proxy needs kubegen.cluster.apiServers, or kubegen.kube-proxy.kubeconfig.";
      }
    ];

    boot.kernelModules = [ "nf_conntrack" ] ++ lib.optionals ipvs (lib.unique [ "ip_vs" "ip_vs_rr" "ip_vs_wrr" "ip_vs_sh" "ip_vs_${scheduler}" ]);

    environment.systemPackages = [ pkgs.nftables ]; # to read its rules, whichever back end the firewall has

    kubegen.programs.${name}.defaults.config = json name cfg.settings;

    systemd.services.${name} = lib.mkMerge [
      (service {
        description = "Kubernetes service proxy";
        # It gives up on a Node that does not appear, and starts over when the Node's addresses change.
        gate = kubectlAnswers cfg.settings.clientConnection.kubeconfig [ "get" "--raw=/api/v1/nodes/${cfg.settings.hostnameOverride}" ];
        command = [ "${packages.kubernetes}/bin/${name}" ] ++ flags config.kubegen.programs.${name}.flags;
      })
      # Both sets of tools, since it also clears away the rules of the mode that ran before.
      { path = with pkgs; [ conntrack-tools iptables kmod nftables ] ++ lib.optional ipvs ipset; }
      { serviceConfig.ExecStartPre = lib.getExe dropStaleChains; }
    ];

    kubegen.keys.consumers.${name} = if cfg.kubeconfig != null then [ cfg.kubeconfig ] else [ paths.ca ] ++ pair stem;
  };
}
