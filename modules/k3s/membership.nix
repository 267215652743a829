# How a node enters a k3s cluster, and `kubegen-etcd` for a server's member.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) constants isIPv6 json pathsIn ports script service url;
  inherit (config.kubegen) cluster keys node packages;
  inherit (config.services.k3s) role;
  cfg = config.kubegen.k3s;

  isServer = role == "server";
  paths = pathsIn (lib.importTOML ./catalogue.toml);
  caFiles = [ paths.service-key ] ++ lib.concatMap (ca: [ paths.${ca} paths."${ca}-key" ])
    [ "server-ca" "client-ca" "request-header-ca" "etcd-server-ca" "etcd-peer-ca" ];

  state = "/var/lib/rancher/k3s/server";
  environmentFile = "/run/kubegen-k3s/environment";
  # In /etc and not in the unit, so that a change of servers restarts no k3s.
  servers = "kubegen/k3s-servers";
  member = {
    DATA_DIR = "${state}/db/etcd";
    WAS_MEMBER = "/var/lib/kubegen-etcd/was-member";
    BOOTSTRAP_REQUEST = "${dirOf environmentFile}/bootstrap";
  };

  # The embedded registry shares the images of those registries alone that are named under `mirrors`.
  needsMirrors = cfg.settings.embedded-registry or false == true && !cfg.settings ? private-registry;

  # Any server answers /ping, also one that a restore has left behind. The first of these needs a quorum now,
  # and the second, which is all that an agent may ask, one since the server started.
  asking =
    if isServer then { READY_PATH = "/db/info"; TOKEN = paths.server-token; TOKEN_USER = "server"; }
    else { READY_PATH = "/v1-k3s/readyz"; TOKEN = paths.agent-token; TOKEN_USER = "node"; };

  prepare = lib.getExe (script "k3s-prepare" {
    text = ./prepare.sh;
    runtimeInputs = [ config.systemd.package pkgs.curl pkgs.iproute2 ];
    runtimeEnv = member // asking // {
      ENVIRONMENT_FILE = environmentFile;
      ADDRESS = lib.head node.addresses;
      FIND_INTERFACE = lib.boolToString (cluster.network.cni == "flannel" && node.interface == null && !cfg.settings ? flannel-iface);
      MIRRORS = lib.optionalString needsMirrors "${json "k3s-mirrors" { mirrors."*" = { }; }}";
      ROLE = role;
      FOUNDER = lib.boolToString (cfg.founder == node.name);
      SERVERS = "/etc/${servers}";
      KEY_DIR = keys.dir;
      CA = paths.ca;
      CA_FILES = toString caFiles;
      JOIN_ONLY = constants.joinOnly;
    };
  });

  command = script "kubegen-etcd" {
    text = ../etcd/command.sh;
    runtimeInputs = [ packages.etcd pkgs.bash ];
    runtimeEnv = member // {
      UNIT = "k3s";
      PEERS = "/etc/${servers}";
      PEER_PORT = ports.etcd-peer.port;
      # k3s has one loopback address for etcd, in the first family of the Services.
      LOCAL = url (if isIPv6 (lib.head cluster.network.services) then "::1" else "127.0.0.1") ports.etcd-client.port;
      NO_PROXY = "*";
      ETCDCTL_CACERT = "${state}/tls/etcd/server-ca.crt";
      ETCDCTL_CERT = "${state}/tls/etcd/client.crt";
      ETCDCTL_KEY = "${state}/tls/etcd/client.key";
    };
  };
  mounts = [ "/var/lib/rancher" "/etc/rancher/node" ] ++ lib.optional isServer (dirOf member.WAS_MEMBER);
in
{
  config = lib.mkIf cfg.enable {
    # Not in config.yaml, where a server's URL would stop a `k3s server --cluster-reset`.
    services.k3s = { inherit environmentFile; };

    systemd.services.k3s = {
      unitConfig = { ConditionPathExists = environmentFile; RequiresMountsFor = mounts; };
      serviceConfig.ExecCondition = lib.mkAfter [ "${prepare} check" ];
    };

    systemd.services.kubegen-k3s = lib.mkMerge [
      (service { description = "Start k3s once it has a server to join"; command = [ prepare "wait" ]; })
      kubegenLib.keepsCredentials
      {
        unitConfig.RequiresMountsFor = mounts;
        serviceConfig = {
          Restart = lib.mkForce "on-failure";
          RemainAfterExit = true;
          RuntimeDirectory = baseNameOf (dirOf environmentFile);
          RuntimeDirectoryPreserve = true;
        };
      }
    ];

    environment.etc.${servers}.text = lib.concatMapStrings
      (address: "${address} ${address} ${url address ports.api.port}\n")
      (lib.subtractLists node.addresses cluster.apiServers);
    environment.systemPackages = lib.optional isServer command;

    kubegen = {
      keys.consumers.kubegen-k3s = [ paths.ca asking.TOKEN ] ++ lib.optionals isServer caFiles;
      # Without the password in /etc/rancher/node, the servers refuse a node that comes back.
      persistence.directories = lib.genAttrs mounts (_: { });
    };
  };
}
