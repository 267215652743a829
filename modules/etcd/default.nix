{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib)
    commas credential escapeSpecifiers etcdctlEnvironment extraArgsOption flagValues keyFile nodeCommand pair
    nullableOption paths ports portsFor sandbox url;
  inherit (config.kubegen) cluster node packages;
  inherit (config.services.etcd) dataDir;
  cfg = config.kubegen.etcd;

  key = credential "etcd";
  urls = port: map (address: url address port) cfg.addresses;
  loopback = url "127.0.0.1" ports.etcd-client.port;
  found = lib.versions.majorMinor packages.etcd.version;

  member = {
    data_dir = dataDir;
    # In /etc and not in the unit, so that a change of members restarts none of them.
    peers = "/etc/kubegen/etcd-peers";
    # Outside the data, so that it outlasts a wipe of them.
    was_member = "/var/lib/kubegen-etcd/was-member";
    bootstrap_request = "/run/etcd/bootstrap";
  };
  start = nodeCommand "etcd-start" {
    command = "etcd";
    settings = member // { address = lib.head cfg.addresses; };
    tools = [ packages.etcd pkgs.iproute2 ];
    environment = etcdctlEnvironment key;
  };
  command = import ./command.nix { inherit config kubegenLib; } (etcdctlEnvironment keyFile)
    (member // { unit = "etcd"; endpoint = loopback; });
in
{
  options.kubegen.etcd = {
    enable = lib.mkEnableOption "an etcd member";
    version = nullableOption types.str "3.6"
      "The minor version that the package must have.";
    addresses = mkOption {
      type = types.listOf types.str;
      default = lib.take 1 node.addresses;
      defaultText = lib.literalMD "the node's primary address";
      example = [ "192.0.2.11" ];
      description = "Where this member listens.";
    };
    staticBootstrap = mkOption {
      type = types.bool;
      default = false;
      description = ''
        Leave the bootstrap to `services.etcd.initialCluster`. Wiped members can then start a second cluster.
      '';
    };
    keys = lib.mapAttrs
      (_: stem: mkOption {
        type = types.str;
        default = stem;
        example = "etcd/kubernetes";
        description = "The certificate's path under `kubegen.keys.dir`, without `.pem`.";
      })
      { server = paths.etcd-server; peer = paths.etcd-peer; client = paths.etcd-client; };
    extraArgs = extraArgsOption { heartbeat-interval = 250; };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = cfg.version != null -> found == cfg.version;
        message = ''
          kubegen.etcd.version is ${toString cfg.version}, but kubegen.packages.etcd is ${found}. Set the latter
          to that version (pkgs.etcd_3_5, say), or read etcd's upgrade guide and raise `etcd.version` in the inventory.
        '';
      }
      {
        assertion = cfg.addresses != [ ];
        message = "kubegen.etcd.addresses is empty. Give this member's address, or kubegen.node.addresses.";
      }
    ];

    services.etcd = {
      enable = true;
      package = packages.etcd;
      inherit (node) name;
      listenClientUrls = lib.unique (urls ports.etcd-client.port ++ [ loopback ]);
      advertiseClientUrls = urls ports.etcd-client.port;
      listenPeerUrls = urls ports.etcd-peer.port;
      initialAdvertisePeerUrls = urls ports.etcd-peer.port;
      initialClusterState = lib.mkIf (!cfg.staticBootstrap) "existing";
      clientCertAuth = true;
      peerClientCertAuth = true;
      trustedCaFile = key paths.etcd-ca;
      certFile = key "${cfg.keys.server}.pem";
      keyFile = key "${cfg.keys.server}-key.pem";
      peerCertFile = key "${cfg.keys.peer}.pem";
      peerKeyFile = key "${cfg.keys.peer}-key.pem";
      extraConf = lib.mapAttrs'
        (flag: value: {
          name = lib.toUpper (lib.replaceStrings [ "-" ] [ "_" ] flag);
          value = escapeSpecifiers (commas (flagValues value));
        })
        (lib.filterAttrs (_: value: value != null) config.kubegen.programs.etcd.flags);
    };

    systemd.services.etcd = lib.mkMerge [
      sandbox
      {
        wantedBy = [ "kubernetes.target" ];
        partOf = [ "kubernetes.target" ];
        stopIfChanged = false;
        startLimitIntervalSec = 0;
        unitConfig.RequiresMountsFor = [ dataDir ];
        serviceConfig = {
          # nixpkgs' `notify` would hold up a switch until there is a quorum.
          Type = lib.mkForce "exec";
          ExecStart = lib.mkIf (!cfg.staticBootstrap) (lib.mkForce (lib.getExe start));
          RestartSec = lib.mkForce 2;
          SyslogIdentifier = "%N";
          RuntimeDirectory = "etcd";
          StateDirectory = [ "kubegen-etcd" ] ++ lib.optional (dataDir == "/var/lib/etcd") "etcd";
          StateDirectoryMode = "0700";
          ReadWritePaths = [ dataDir ];
        };
      }
    ];

    # Fixed, so that the data keep their owner on a host that forgets /var/lib/nixos.
    users.users.etcd.uid = lib.mkDefault 10016;
    users.groups.etcd.gid = lib.mkDefault 10016;

    environment.systemPackages = [ command ];
    environment.etc."kubegen/etcd-peers".text = lib.concatLines (lib.mapAttrsToList
      (name: address: "${name} ${address} ${url address ports.etcd-client.port}")
      (removeAttrs cluster.etcdMembers [ node.name ]));

    kubegen.keys.consumers.etcd = [ paths.etcd-ca ] ++ lib.concatMap pair (lib.attrValues cfg.keys);
    kubegen.firewall.open = portsFor "etcd";
    kubegen.persistence.directories = lib.genAttrs [ dataDir "/var/lib/kubegen-etcd" ]
      (_: { user = "etcd"; group = "etcd"; mode = "0700"; });
  };
}
