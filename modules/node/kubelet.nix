{ config, options, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib)
    commas constants credential escapePath extraArgsOption flags json kubeconfig pair paths portsFor resolvConf
    service settingsOption nullableOption;
  inherit (config.kubegen) cluster node packages;
  featureGates = config.kubegen.programs.kubelet.gates;
  inherit (cluster) network;
  cfg = config.kubegen.kubelet;

  key = credential "kubelet";
  row = config.kubegen.peers.known.${node.name} or { };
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
      if issued then kubeconfig { name = "kubelet"; server = node.apiServer; stem = paths.kubelet-client; }
      else key cfg.kubeconfig;
    node-ip = if node.addresses == [ ] then null else commas node.addresses;
    node-labels = if labels == [ ] then null else commas labels;
  };

  isUnset = option: option.highestPrio == (lib.mkOptionDefault null).priority;

  minor = package: lib.toInt (lib.versions.minor package.version);
  behind = minor packages.kubernetes - minor cfg.package;
  onLoopback = config.networking.resolvconf.useLocalResolver
    || lib.any (server: lib.hasPrefix "127." server || server == "::1") config.networking.nameservers;
in
{
  options.kubegen.kubelet = {
    enable = lib.mkEnableOption "the kubelet";
    package = mkOption {
      type = types.package;
      default = packages.kubernetes;
      defaultText = lib.literalExpression "config.kubegen.packages.kubernetes";
      example = lib.literalExpression "inputs.nixpkgs-previous.legacyPackages.x86_64-linux.kubernetes";
      description = "The package that holds this node's kubelet.";
    };
    kubeconfig = nullableOption types.str "kube/kubelet.kubeconfig"
      "A whole kubeconfig under `kubegen.keys.dir`, in place of the certificates that kubegen issues.";
    settings = settingsOption "KubeletConfiguration" { maxPods = 200; } (given: {
      apiVersion = "kubelet.config.k8s.io/v1beta1";
      kind = "KubeletConfiguration";
      authentication = { anonymous.enabled = false; webhook.enabled = true; x509.clientCAFile = key paths.ca; };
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
      volumePluginDir = "${root}/volumeplugins";
    } // import ./shutdown.nix { inherit config kubegenLib lib; } given
    // lib.optionalAttrs (featureGates != { }) {
      inherit featureGates;
    } // lib.optionalAttrs (lib.versionAtLeast cfg.package.version "1.33") {
      # Or one threshold of the user's would turn the others off. An empty set means just that.
      mergeDefaultEvictionSettings = given.evictionHard or null != { };
    } // lib.optionalAttrs issued {
      tlsCertFile = key "${paths.kubelet-server}.pem";
      tlsPrivateKeyFile = key "${paths.kubelet-server}-key.pem";
    });
    extraArgs = extraArgsOption { v = 2; };
    extraMounts = mkOption {
      type = types.listOf (types.submodule {
        options.source = mkOption { type = types.str; example = "/srv/data"; description = "The folder on the host."; };
        options.target = mkOption { type = types.str; example = "/var/lib/data"; description = "Where it is mounted."; };
        options.propagation = mkOption {
          type = types.str;
          default = constants.defaults.mountPropagation;
          example = "rslave";
          description = "The mount's propagation.";
        };
      });
      default = [ ];
      example = [{ source = "/srv/data"; target = "/var/lib/data"; }];
      description = "Bind mounts. They are the host's, since a mount namespace of the kubelet's own would hide volumes.";
    };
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
          assertion = 0 <= behind && behind <= constants.kubeletLag;
          message = "kubegen.kubelet.package is ${cfg.package.version}. Choose one that is no newer than kubegen.packages.kubernetes, and at most ${toString constants.kubeletLag} minor versions older.";
        }
        {
          assertion = issued -> node.apiServer != null;
          message = "kubegen.kubelet needs kubegen.cluster.apiServers, or kubegen.kubelet.kubeconfig.";
        }
        {
          assertion = config.kubegen.coredns.enable && onLoopback -> cfg.settings.resolvConf or null != "/etc/resolv.conf";
          message = "This host's resolver is on its loopback address, so CoreDNS would forward to itself. Set `network.upstreamDNS` in the inventory (kubegen.cluster.network.upstreamDNS).";
        }
      ];

      warnings = lib.optional (if config.kubegen.coredns.enable then cfg.settings.clusterDNS or [ ] == [ ] else isUnset options.kubegen.coredns.enable) ''
        Pods on this host get no cluster DNS from kubegen. Set kubegen.cluster.network.dns, and kubegen.coredns.enable
        to true, or to false if you run your own.
      '' ++ lib.optional (!config.kubegen.pod-network.enable && isUnset options.kubegen.pod-network.enable || isUnset options.kubegen.cluster.network.cni) ''
        This host gets no pod network from kubegen, so its Node will not be Ready. Set kubegen.pod-network.enable, and
        kubegen.cluster.network.cni to "routed", or to "none" if you install your own.
      '';

      systemd.services.kubelet = lib.mkMerge [
        (service {
          description = "Kubernetes node agent";
          command = [ "${cfg.package}/bin/kubelet" ] ++ flags config.kubegen.programs.kubelet.flags;
        })
        {
          wants = [ "containerd.service" ];
          after = [ "containerd.service" ];
          path = with pkgs; [ e2fsprogs ethtool iproute2 iptables kmod util-linux xfsprogs ]
            ++ config.system.fsPackages
            ++ lib.optional config.boot.zfs.enabled config.boot.zfs.package;
          unitConfig.RequiresMountsFor = [ root ] ++ map (mount: ''"${mount.target}"'') cfg.extraMounts;
          serviceConfig.ExecStartPre = [ (import ./peer-group.nix { inherit kubegenLib lib pkgs; }) ];
          serviceConfig.StateDirectory = baseNameOf root;
        }
      ];

      kubegen.programs.kubelet = { inherit defaults; };
      kubegen.keys.consumers.kubelet = [ paths.ca ]
        ++ (if issued then pair paths.kubelet-client ++ pair paths.kubelet-server else [ cfg.kubeconfig ]);
      kubegen.firewall.open = portsFor "kubelet";
      kubegen.persistence.directories.${root} = { };
    })
  ];
}
