{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; })
    commas credential escapePath extraArgsOption flags json kubeconfig option pair resolvConf script service settingsOption;
  inherit (config.kubegen) cluster node packages;
  inherit (cluster) network;
  cfg = config.kubegen.kubelet;

  key = credential "kubelet";
  row = cluster.nodes.${node.name} or { };
  issued = cfg.kubeconfig == null;
  root = "/var/lib/kubelet";

  # A kubelet exits when told to give itself any other label of Kubernetes' own. kubegen-apply sets those.
  maySet = label: builtins.match "(.*\\.)?(kubernetes|k8s)\\.io/.*" label == null
    || builtins.match "(.*\\.)?(kubelet|node)\\.kubernetes\\.io/.*|topology\\.kubernetes\\.io/(region|zone)" label != null;
  labels = lib.mapAttrsToList (label: value: "${label}=${value}") (lib.filterAttrs (label: _: maySet label) (row.labels or { }));

  defaults = {
    config = json "kubelet" cfg.settings;
    hostname-override = node.name;
    kubeconfig =
      if issued then kubeconfig { name = "kubelet"; server = node.apiServer; stem = "kube/kubelet-client"; }
      else key cfg.kubeconfig;
    node-ip = if node.addresses == [ ] then null else commas node.addresses;
    node-labels = if labels == [ ] then null else commas labels;
  };

  minor = package: lib.toInt (lib.versions.minor package.version);
  behind = minor packages.kubernetes - minor cfg.package;
  onLoopback = config.networking.resolvconf.useLocalResolver
    || lib.any (server: lib.hasPrefix "127." server || server == "::1") config.networking.nameservers;

  # A bind mount shares its peer group with its source. Each volume would then appear under the source as
  # well, where the kubelet takes it for a user and never releases it.
  ownPeerGroup = script "kubelet-own-peer-group" {
    runtimeInputs = [ pkgs.util-linux pkgs.gnugrep ];
    text = ''
      group=$(findmnt --noheadings --output OPT-FIELDS --mountpoint ${root} | grep -o 'shared:[0-9]*' | tail -n 1) || exit 0
      if findmnt --list --noheadings --output TARGET,OPT-FIELDS | grep -w "$group" | grep -v '^${root}[/ ]' >/dev/null; then
        mount --make-private ${root}
        mount --make-shared ${root}
      fi
    '';
  };
in
{
  options.kubegen.kubelet = {
    enable = lib.mkEnableOption "the kubelet";
    package = option types.package packages.kubernetes "The package that holds this node's kubelet.";
    kubeconfig = option (types.nullOr types.str) null
      "A whole kubeconfig under `kubegen.keys.dir`, in place of the certificates that kubegen issues.";
    settings = settingsOption "KubeletConfiguration" ({
      apiVersion = "kubelet.config.k8s.io/v1beta1";
      kind = "KubeletConfiguration";
      authentication = { anonymous.enabled = false; webhook.enabled = true; x509.clientCAFile = key "kube/ca.pem"; };
      authorization.mode = "Webhook";
      cgroupDriver = "systemd";
      clusterDNS = lib.optional (network.dns != null) network.dns;
      clusterDomain = network.domain;
      containerRuntimeEndpoint = "unix:///run/containerd/containerd.sock";
      failSwapOn = false; # the host may swap; pods still do not
      hairpinMode = "hairpin-veth";
      readOnlyPort = 0;
      registerWithTaints = row.taints or [ ];
      resolvConf =
        if network.upstreamDNS != [ ] then "${resolvConf network.upstreamDNS}"
        else if config.services.resolved.enable then "/run/systemd/resolve/resolv.conf"
        else "/etc/resolv.conf";
      shutdownGracePeriod = "30s";
      shutdownGracePeriodCriticalPods = "10s";
      volumePluginDir = "${root}/volumeplugins";
    } // lib.optionalAttrs issued {
      tlsCertFile = key "kube/kubelet-server.pem";
      tlsPrivateKeyFile = key "kube/kubelet-server-key.pem";
    });
    extraArgs = extraArgsOption;
    extraMounts = option
      (types.listOf (types.submodule {
        options.source = lib.mkOption { type = types.str; description = "The folder on the host."; };
        options.target = lib.mkOption { type = types.str; description = "Where it is mounted."; };
        options.propagation = option types.str "rshared" "The mount's propagation.";
      })) [ ]
      "Bind mounts. They are the host's, since a mount namespace of the kubelet's own would hide volumes.";
  };

  config = lib.mkMerge [
    # Whether or not this kubelet is enabled: the one inside k3s uses them too.
    {
      systemd.mounts = map
        (mount: {
          name = lib.mkForce "${escapePath mount.target}.mount";
          what = mount.source;
          where = mount.target;
          type = "none";
          options = "rbind,${mount.propagation}";
        })
        cfg.extraMounts;
    }

    (lib.mkIf cfg.enable {
      assertions = [
        {
          assertion = 0 <= behind && behind <= 3;
          message = "kubegen.kubelet.package is ${cfg.package.version}. Choose one that is no newer than kubegen.packages.kubernetes, and at most three minor versions older.";
        }
        {
          assertion = issued -> node.apiServer != null;
          message = "kubegen.kubelet needs kubegen.cluster.apiServers, or kubegen.kubelet.kubeconfig.";
        }
        {
          assertion = config.kubegen.coredns.enable && onLoopback -> cfg.settings.resolvConf or null != "/etc/resolv.conf";
          message = "This host's resolver is on its loopback address, where CoreDNS would find itself. Set `network.upstreamDNS` in the inventory (kubegen.cluster.network.upstreamDNS).";
        }
      ];

      systemd.services.kubelet = lib.mkMerge [
        (service {
          description = "Kubernetes node agent";
          command = [ "${cfg.package}/bin/kubelet" ] ++ flags (defaults // cfg.extraArgs);
        })
        {
          wants = [ "containerd.service" ];
          after = [ "containerd.service" ];
          path = with pkgs; [ e2fsprogs ethtool iproute2 iptables kmod util-linux xfsprogs ]
            ++ config.system.fsPackages
            ++ lib.optional config.boot.zfs.enabled config.boot.zfs.package;
          unitConfig.RequiresMountsFor = [ root ] ++ map (mount: ''"${mount.target}"'') cfg.extraMounts;
          serviceConfig.ExecStartPre = lib.getExe ownPeerGroup;
          serviceConfig.StateDirectory = baseNameOf root;
        }
      ];

      # The kubelet holds a shutdown up for its pods only as long as logind lets it.
      services.logind.settings.Login.InhibitDelayMaxSec = lib.mkDefault 30;

      kubegen.keys.consumers.kubelet = [ "kube/ca.pem" ]
        ++ (if issued then pair "kube/kubelet-client" ++ pair "kube/kubelet-server" else [ cfg.kubeconfig ]);
      kubegen.firewall.open = [ "kubelet" ];
      kubegen.persistence.directories.${root} = { };
    })
  ];
}
