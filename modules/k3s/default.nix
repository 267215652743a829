# k3s on nixpkgs' `services.k3s`. It takes the other components' settings from their own options.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) adminKubectl adminsBinding constants credential json keyFile nullableOption pathsIn portsFor settingsOption;
  inherit (config.kubegen) cluster node;
  featureGates = config.kubegen.programs.kubelet.gates;
  cfg = config.kubegen.k3s;

  isServer = lib.elem (lib.head node.addresses) cluster.apiServers;
  attribute = "k3s_${lib.replaceStrings [ "." ] [ "_" ] (toString cluster.kubernetesVersion)}";
  paths = pathsIn (lib.importTOML ./catalogue.toml);
  token = if isServer then paths.server-token else paths.agent-token;
  # For k3s' commands that are run by hand, which do not have the unit's credentials.
  tokens = { token-file = keyFile token; } // lib.optionalAttrs isServer { agent-token-file = keyFile paths.agent-token; };

  configuration = json "k3s" (import ./configuration.nix { inherit config kubegenLib lib isServer; } // tokens);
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

  # k3s then starts no containerd of its own. Other sockets are not ours to know.
  endpoint = toString (cfg.settings.container-runtime-endpoint or "");
  runtimes = {
    containerd = lib.hasSuffix "/run/containerd/containerd.sock" endpoint;
    cri-o = lib.hasSuffix "/run/crio/crio.sock" endpoint;
    docker = cfg.settings.docker or false == true;
  };
in
{
  imports = [ ./membership.nix ];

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
    founder = nullableOption types.str "cp1"
      "A server that starts an empty cluster by itself if it is new and reaches no other, as after a reinstall too.";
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
    assertions = [
      {
        assertion = cluster.kubernetesVersion != null -> lib.versions.majorMinor cfg.package.version == cluster.kubernetesVersion;
        message = "kubegen.k3s.package is ${cfg.package.version}, but kubegen.cluster.kubernetesVersion is ${toString cluster.kubernetesVersion}. Make them agree.";
      }
      {
        assertion = cfg.settings.embedded-registry or false == true -> endpoint == "" && !runtimes.docker;
        message = "k3s' `embedded-registry` works only with its own containerd. Remove that setting, or the other runtime.";
      }
    ] ++ lib.mapAttrsToList
      (runtime: isAsked: {
        assertion = isAsked -> config.virtualisation.${runtime}.enable;
        message = "k3s' settings send it to the host's ${runtime}, which does not run. Remove that setting, or set virtualisation.${runtime}.enable.";
      })
      runtimes;

    services.k3s = {
      enable = true;
      inherit (cfg) package;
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
      unitConfig.RequiresMountsFor = [ "/var/lib/kubelet" ] ++ map (mount: ''"${mount.target}"'') config.kubegen.kubelet.extraMounts;
      # nixpkgs' `notify` would hold up a switch until there is a quorum.
      serviceConfig.Type = lib.mkForce "exec";
      serviceConfig.ExecStartPre = [ (import ../node/peer-group.nix { inherit kubegenLib lib pkgs; }) ];
    };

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
      manifests.objects.kubegen-rbac = [ adminsBinding ];
      firewall.open = lib.concatMap portsFor ([ "kubelet" ]
        ++ lib.optionals isServer [ "control-plane" "etcd" ]
        ++ lib.optional (cluster.network.cni == "flannel") "flannel"
        ++ parts);
      operations.facts = lib.mkIf isServer { SNAPSHOT_DIR = toString (cfg.settings.etcd-snapshot-dir or constants.k3s.snapshotDir); };
      persistence.directories."/var/lib/kubelet" = { };
    };
  };
}
