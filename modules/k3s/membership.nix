# How a node enters a k3s cluster, and `kubegen-etcd` for a server's member.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) constants isIPv6 json keyFile nodeCommand pathsIn ports service url;
  inherit (config.kubegen) cluster node;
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
  member = { was_member = "/var/lib/kubegen-etcd/was-member"; bootstrap_request = "${dirOf environmentFile}/bootstrap"; };
  token = if isServer then paths.server-token else paths.agent-token;

  # The embedded registry shares the images of those registries alone that are named under `mirrors`.
  needsMirrors = cfg.settings.embedded-registry or false == true && !cfg.settings ? private-registry;

  prepare = lib.getExe (nodeCommand "k3s-prepare" {
    command = "k3s";
    settings = member // {
      is_server = isServer;
      is_founder = cfg.founder == node.name;
      address = lib.head node.addresses;
      finds_interface = cluster.network.cni == "flannel" && node.interface == null && !cfg.settings ? flannel-iface;
      mirrors = if needsMirrors then json "k3s-mirrors" { mirrors."*" = { }; } else null;
      servers = "/etc/${servers}";
      ca = keyFile paths.ca;
      ca_files = lib.optionals isServer (map keyFile caFiles);
      token = keyFile token;
      join_only = keyFile constants.joinOnly;
      environment_file = environmentFile;
    };
    tools = [ config.systemd.package pkgs.iproute2 ];
  });

  command = import ../etcd/command.nix { inherit config kubegenLib; }
    {
      ETCDCTL_CACERT = "${state}/tls/etcd/server-ca.crt";
      ETCDCTL_CERT = "${state}/tls/etcd/client.crt";
      ETCDCTL_KEY = "${state}/tls/etcd/client.key";
      NO_PROXY = "*";
    }
    (member // {
      unit = "k3s";
      data_dir = "${state}/db/etcd";
      peers = "/etc/${servers}";
      # k3s has one loopback address for etcd, in the first family of the Services.
      endpoint = url (if isIPv6 (lib.head cluster.network.services) then "::1" else "127.0.0.1") ports.etcd-client.port;
    });
  mounts = [ "/var/lib/rancher" "/etc/rancher/node" ] ++ lib.optional isServer (dirOf member.was_member);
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
      keys.consumers.kubegen-k3s = [ paths.ca token ] ++ lib.optionals isServer caFiles;
      # Without the password in /etc/rancher/node, the servers refuse a node that comes back.
      persistence.directories = lib.genAttrs mounts (_: { });
    };
  };
}
