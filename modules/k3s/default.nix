# k3s on nixpkgs' `services.k3s`. It takes the other components' settings from their own options.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib)
    adminKubectl adminsBinding credential json pathsIn ports portsFor script service settingsOption url;
  inherit (config.kubegen) cluster node;
  featureGates = config.kubegen.programs.kubelet.gates;
  cfg = config.kubegen.k3s;

  isServer = lib.elem (lib.head node.addresses) cluster.apiServers;
  attribute = "k3s_${lib.replaceStrings [ "." ] [ "_" ] (toString cluster.kubernetesVersion)}";
  paths = pathsIn (lib.importTOML ./catalogue.toml);
  token = if isServer then paths.server-token else paths.agent-token;
  caFiles = [ paths.service-key ] ++ lib.concatMap (ca: [ paths.${ca} paths."${ca}-key" ])
    [ "server-ca" "client-ca" "request-header-ca" "etcd-server-ca" "etcd-peer-ca" ];

  configuration = json "k3s" (import ./configuration.nix { inherit config kubegenLib lib isServer; });
  environmentFile = "/run/kubegen-k3s/environment";
  shutdown = import ../node/shutdown.nix { inherit config kubegenLib lib; } cfg.kubeletSettings;
  inherit (config.services.k3s) gracefulNodeShutdown;

  # As in ports.toml.
  parts = map (key: "k3s-${key}") (lib.attrNames (lib.filterAttrs (_: value: value == true) cfg.settings))
    ++ [ "k3s-flannel-${toString (cfg.settings.flannel-backend or "")}" ];
  inside = name: enable: {
    inherit enable;
    more = lib.listToAttrs (map
      (item: let pair = lib.splitString "=" (lib.removePrefix "--" item); in lib.nameValuePair (lib.head pair) (lib.concatStringsSep "=" (lib.tail pair)))
      (lib.reverseList (lib.toList (cfg.settings."${name}-arg" or [ ]))));
  };

  prepare = script "k3s-prepare" {
    text = ./prepare.sh;
    runtimeInputs = [ config.systemd.package pkgs.curl pkgs.iproute2 ];
    runtimeEnv = {
      ENVIRONMENT_FILE = environmentFile;
      ADDRESS = lib.head node.addresses;
      FIND_INTERFACE = lib.boolToString (cluster.network.cni == "flannel" && node.interface == null && !cfg.settings ? flannel-iface);
      ROLE = config.services.k3s.role;
      FOUNDER = lib.boolToString (cfg.founder == node.name);
      CA = credential "kubegen-k3s" paths.ca;
      SERVERS = toString (map (address: url address ports.api.port) (lib.subtractLists node.addresses cluster.apiServers));
    };
  };
in
{
  options.kubegen.k3s = {
    enable = lib.mkEnableOption "k3s: a server if this node is among `kubegen.cluster.apiServers`, else an agent";
    package = mkOption {
      type = types.package;
      default =
        if cluster.kubernetesVersion == null then pkgs.k3s
        else pkgs.${attribute} or (throw "This nixpkgs has no ${attribute}. Change `kubernetesVersion`, or take kubegen.k3s.package from another nixpkgs.");
      defaultText = lib.literalMD "nixpkgs' k3s of the cluster's minor version";
      example = lib.literalExpression "pkgs.k3s_1_35";
      description = "The k3s package.";
    };
    founder = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "cp1";
      description = "The one server that may start a new cluster.";
    };
    disable = mkOption {
      type = types.listOf types.str;
      default = [ "traefik" ];
      example = [ "traefik" "servicelb" ];
      description = "Packaged components to leave out.";
    };
    settings = settingsOption "k3s' config.yaml" { embedded-registry = true; } { };
    kubeletSettings = settingsOption "KubeletConfiguration" { maxPods = 200; } (lib.optionalAttrs (featureGates != { }) { inherit featureGates; });
  };

  config = lib.mkIf cfg.enable {
    assertions = [{
      assertion = cluster.kubernetesVersion != null -> lib.versions.majorMinor cfg.package.version == cluster.kubernetesVersion;
      message = "kubegen.k3s.package is ${cfg.package.version}, but kubegen.cluster.kubernetesVersion is ${toString cluster.kubernetesVersion}. Make them agree.";
    }];

    services.k3s = {
      enable = true;
      inherit (cfg) package;
      inherit environmentFile;
      role = if isServer then "server" else "agent";
      disable = lib.mkIf isServer cfg.disable;
      tokenFile = credential "k3s" token;
      agentTokenFile = lib.mkIf isServer (credential "k3s" paths.agent-token);
      # At its usual place, so that k3s also reads config.yaml.d beside it.
      configPath = "/etc/rancher/k3s/config.yaml";
      extraKubeletConfig = cfg.kubeletSettings;
      gracefulNodeShutdown = lib.mapAttrs (_: lib.mkDefault) (shutdown // { enable = shutdown != { }; });
    };
    environment.etc."rancher/k3s/config.yaml".source = configuration;

    systemd.services.k3s = {
      wantedBy = [ "kubernetes.target" ];
      partOf = [ "kubernetes.target" ];
      stopIfChanged = false;
      restartTriggers = [ configuration ];
      path = [ pkgs.nftables ];
      unitConfig.ConditionPathExists = environmentFile;
      unitConfig.RequiresMountsFor = [ "/var/lib/rancher" "/var/lib/kubelet" "/etc/rancher/node" ]
        ++ map (mount: ''"${mount.target}"'') config.kubegen.kubelet.extraMounts;
      # nixpkgs' `notify` would hold up a switch until there is a quorum.
      serviceConfig.Type = lib.mkForce "exec";
    };

    systemd.services.kubegen-k3s = lib.mkMerge [
      (service { description = "Give k3s its CAs and a server to join"; command = [ (lib.getExe prepare) ]; })
      {
        unitConfig.RequiresMountsFor = [ "/var/lib/rancher" ];
        serviceConfig = { Restart = lib.mkForce "on-failure"; RemainAfterExit = true; UMask = "0077"; };
      }
    ];

    environment.systemPackages = lib.optional isServer (adminKubectl cfg.package);

    kubegen = {
      programs = lib.mkMerge [
        (lib.genAttrs [ "etcd" "kube-apiserver" "kube-controller-manager" "kube-scheduler" ] (name: inside name isServer))
        {
          kube-apiserver.defaults.audit-log-path = "/var/lib/rancher/k3s/server/logs/audit.log";
          kubelet = inside "kubelet" true // {
            settings = lib.optionalAttrs gracefulNodeShutdown.enable { inherit (gracefulNodeShutdown) shutdownGracePeriod; } // cfg.kubeletSettings;
          };
          kube-proxy = inside "kube-proxy" (cfg.settings.disable-kube-proxy or false != true) // { settings = { }; };
        }
      ];
      keys.consumers.k3s = [ token paths.agent-token ];
      keys.consumers.kubegen-k3s = [ paths.ca ] ++ lib.optionals isServer caFiles;
      manifests.objects.kubegen-rbac = [ adminsBinding ];
      firewall.open = lib.concatMap portsFor ([ "kubelet" ]
        ++ lib.optionals isServer [ "control-plane" "etcd" ]
        ++ lib.optional (cluster.network.cni == "flannel") "flannel"
        ++ parts);
      # Without the password in /etc/rancher/node, the servers refuse a node that comes back.
      persistence.directories = lib.genAttrs [ "/var/lib/rancher" "/var/lib/kubelet" "/etc/rancher/node" ] (_: { });
    };
  };
}
