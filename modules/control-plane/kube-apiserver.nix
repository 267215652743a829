{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; })
    adminKubectl adminsBinding clusterRoleBinding commas credential extraArgsOption flags isIPv6 option ports
    sandbox service url;
  inherit (config.kubegen) cluster etcd node packages;
  cfg = config.kubegen.kube-apiserver;

  key = credential "kube-apiserver";
  jsonMap = types.attrsOf (pkgs.formats.json { }).type;
  address = lib.head node.addresses;
  logs = "/var/log/kube-apiserver";

  keyFlags = {
    client-ca-file = "kube/ca.pem";
    encryption-provider-config = "kube/encryption.json";
    etcd-cafile = "etcd/ca.pem";
    etcd-certfile = "etcd/apiserver-client.pem";
    etcd-keyfile = "etcd/apiserver-client-key.pem";
    kubelet-certificate-authority = "kube/ca.pem";
    kubelet-client-certificate = "kube/apiserver-kubelet-client.pem";
    kubelet-client-key = "kube/apiserver-kubelet-client-key.pem";
    proxy-client-cert-file = "kube/front-proxy-client.pem";
    proxy-client-key-file = "kube/front-proxy-client-key.pem";
    requestheader-client-ca-file = "kube/front-proxy-ca.pem";
    service-account-key-file = "kube/service-account.pem";
    service-account-signing-key-file = "kube/service-account-key.pem";
    tls-cert-file = "kube/apiserver.pem";
    tls-private-key-file = "kube/apiserver-key.pem";
  };

  defaults = lib.mapAttrs (_: key) keyFlags // {
    advertise-address = address;
    allow-privileged = true;
    audit-log-path = "${logs}/audit.log";
    authorization-mode = "Node,RBAC";
    bind-address = if isIPv6 address then "::" else "0.0.0.0";
    # Straight to the pods, so that webhooks and aggregated APIs do not depend on kube-proxy.
    enable-aggregator-routing = true;
    etcd-servers = commas cfg.etcdServers;
    kubelet-preferred-address-types = "InternalIP,ExternalIP,Hostname";
    profiling = false;
    requestheader-allowed-names = "front-proxy-client";
    requestheader-extra-headers-prefix = "X-Remote-Extra-";
    requestheader-group-headers = "X-Remote-Group";
    requestheader-username-headers = "X-Remote-User";
    secure-port = ports.api.port;
    service-account-issuer = "https://kubernetes.default.svc.${cluster.network.domain}";
    service-cluster-ip-range = commas cluster.network.services;
    service-node-port-range = cluster.network.nodePorts;
    # Report "not ready" and go on serving until the balancers have noticed; then do not wait for watches.
    shutdown-delay-duration = "3s";
    shutdown-send-retry-after = true;
    shutdown-watch-termination-grace-period = "2s";
    tls-min-version = "VersionTLS12";
  };

  # A learner, or a member without a quorum, fails this read.
  etcdAnswers = server: lib.escapeShellArgs [
    "${packages.etcd}/bin/etcdctl"
    "--endpoints=${server}"
    "--cacert=${key keyFlags.etcd-cafile}"
    "--cert=${key keyFlags.etcd-certfile}"
    "--key=${key keyFlags.etcd-keyfile}"
    "--command-timeout=2s"
    "get"
    "health"
  ];
in
{
  options.kubegen.kube-apiserver = {
    enable = lib.mkEnableOption "the Kubernetes API server";
    etcdServers = option (types.listOf types.str)
      (map (member: url member ports.etcd-client.port) (if etcd.enable then etcd.addresses else lib.attrValues cluster.etcdMembers))
      "Its own member where it has one, so that a dead member takes only one API server along; else all.";
    auditPolicy = option jsonMap
      {
        omitStages = [ "RequestReceived" ];
        rules = [
          { level = "None"; nonResourceURLs = [ "/healthz*" "/livez*" "/readyz*" "/version" ]; }
          { level = "None"; resources = [{ group = "coordination.k8s.io"; resources = [ "leases" ]; }]; }
          { level = "Metadata"; resources = [{ group = ""; resources = [ "secrets" ]; }]; }
          { level = "None"; verbs = [ "get" "list" "watch" ]; users = [ "kubernetes-super-admin" ]; resources = [{ group = ""; resources = [ "configmaps" "nodes" ]; }]; }
          { level = "Metadata"; }
        ];
      }
      "The audit Policy. The default logs who did what, and never a body.";
    admission = {
      enable = option (types.listOf types.str) [ ] "Admission plug-ins to add to NodeRestriction and the defaults.";
      disable = option (types.listOf types.str) [ ] "Admission plug-ins to turn off.";
      settings = option jsonMap { } "Each plug-in's configuration, under its name.";
    };
    extraArgs = extraArgsOption;
  };

  config = lib.mkIf cfg.enable {
    assertions = [{
      assertion = node.addresses != [ ] && cfg.etcdServers != [ ];
      message = "kubegen.kube-apiserver needs kubegen.node.addresses, and kubegen.etcd or kubegen.cluster.etcdMembers.";
    }];

    systemd.services.kube-apiserver = lib.mkMerge [
      (service {
        description = "Kubernetes API server";
        gate = lib.concatMapStringsSep " || " etcdAnswers cfg.etcdServers;
        command = [ "${packages.kubernetes}/bin/kube-apiserver" ]
          ++ flags (import ./api-policy.nix { inherit config lib pkgs utils; } defaults);
      })
      sandbox
      # While its only member restarts, it would hold every request. So it hands its clients over first.
      (lib.mkIf etcd.enable { partOf = [ "etcd.service" ]; wantedBy = [ "etcd.service" ]; })
      {
        after = [ "etcd.service" ]; # and so it stops first
        serviceConfig = {
          User = "kube-apiserver";
          LogsDirectory = baseNameOf logs;
          LogsDirectoryMode = "0700";
          LimitNOFILE = 1048576;
          TimeoutStopSec = 20;
        };
      }
    ];

    users.users.kube-apiserver = { isSystemUser = true; group = "kube-apiserver"; uid = lib.mkDefault 10017; };
    users.groups.kube-apiserver.gid = lib.mkDefault 10017;

    environment.systemPackages = [ (adminKubectl packages.kubernetes) ];

    kubegen.keys.consumers.kube-apiserver = lib.attrValues keyFlags;
    kubegen.firewall.open = [ "api" ];
    kubegen.persistence.directories.${logs} = { user = "kube-apiserver"; group = "kube-apiserver"; mode = "0700"; };
    kubegen.manifests.objects.kubegen-rbac = [
      adminsBinding
      (clusterRoleBinding "kubegen:kubelet-api" "system:kubelet-api-admin" [{ kind = "User"; name = "kube-apiserver-kubelet-client"; }])
    ];
  };
}
