{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib)
    adminKubectl adminsBinding catalogue clusterRoleBinding commas credential extraArgsOption flagItems flags given isIPv6 paths
    ports portsFor sandbox service url internalOption;
  inherit (config.kubegen) cluster etcd node packages;
  cfg = config.kubegen.kube-apiserver;

  program = config.kubegen.programs.kube-apiserver;
  key = credential "kube-apiserver";
  jsonMap = types.attrsOf (pkgs.formats.json { }).type;
  address = lib.head node.addresses;
  logs = "/var/log/kube-apiserver";
  # The sandbox lets it write only where systemd makes it a folder of its own.
  auditFolder = dirOf (toString (given program [ "--audit-log-path" ]));
  moreLogs = lib.optional (builtins.match "/var/log/[A-Za-z0-9_./-]+" auditFolder != null && auditFolder != logs) auditFolder;

  keyFlags = {
    client-ca-file = paths.ca;
    encryption-provider-config = paths.encryption;
    etcd-cafile = paths.etcd-ca;
    etcd-certfile = "${paths.apiserver-etcd-client}.pem";
    etcd-keyfile = "${paths.apiserver-etcd-client}-key.pem";
    kubelet-certificate-authority = paths.ca;
    kubelet-client-certificate = "${paths.apiserver-kubelet-client}.pem";
    kubelet-client-key = "${paths.apiserver-kubelet-client}-key.pem";
    proxy-client-cert-file = "${paths.front-proxy-client}.pem";
    proxy-client-key-file = "${paths.front-proxy-client}-key.pem";
    requestheader-client-ca-file = paths.front-proxy-ca;
    service-account-key-file = paths.service-account;
    service-account-signing-key-file = paths.service-account-key;
    tls-cert-file = "${paths.apiserver}.pem";
    tls-private-key-file = "${paths.apiserver}-key.pem";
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
    requestheader-allowed-names = catalogue.leaves.front-proxy-client.name;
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
    etcdServers = mkOption {
      type = types.listOf types.str;
      default = map (member: url member ports.etcd-client.port) (if etcd.enable then etcd.addresses else lib.attrValues cluster.etcdMembers);
      defaultText = lib.literalMD "its own member, else all";
      example = [ "https://192.0.2.31:2379" ];
      description = "The etcd members that it uses. If it uses only the local one, a dead member stops only one API server.";
    };
    auditPolicy = mkOption {
      type = jsonMap;
      default =
        {
          omitStages = [ "RequestReceived" ];
          rules = [
            { level = "None"; nonResourceURLs = [ "/healthz*" "/livez*" "/readyz*" "/version" ]; }
            { level = "None"; resources = [{ group = "coordination.k8s.io"; resources = [ "leases" ]; }]; }
            { level = "Metadata"; resources = [{ group = ""; resources = [ "secrets" ]; }]; }
            { level = "None"; verbs = [ "get" "list" "watch" ]; users = [ catalogue.leaves.super-admin.name ]; resources = [{ group = ""; resources = [ "configmaps" "nodes" ]; }]; }
            { level = "Metadata"; }
          ];
        };
      defaultText = lib.literalMD "logs who did what, and never a body";
      example = { rules = [{ level = "Metadata"; }]; };
      description = "The audit Policy.";
    };
    admission = {
      enable = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "DenyServiceExternalIPs" ];
        description = "Admission plug-ins to add to NodeRestriction and the defaults.";
      };
      disable = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "DefaultStorageClass" ];
        description = "Admission plug-ins to turn off.";
      };
      settings = mkOption {
        type = jsonMap;
        default = { };
        example = { PodSecurity = { apiVersion = "pod-security.admission.config.k8s.io/v1"; kind = "PodSecurityConfiguration"; defaults.enforce = "baseline"; }; };
        description = "Each plug-in's configuration, under its name.";
      };
      defaults = internalOption (types.lazyAttrsOf types.raw) { }
        "The plug-ins that kubegen adds, each with its configuration or null.";
    };
    extraArgs = extraArgsOption { max-requests-inflight = 800; };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = node.addresses != [ ] && cfg.etcdServers != [ ];
        message = "kubegen.kube-apiserver needs kubegen.node.addresses, and kubegen.etcd or kubegen.cluster.etcdMembers.";
      }
      {
        assertion = config.kubegen.coredns.enable -> !lib.elem "AlwaysPullImages" (flagItems program.flags "enable-admission-plugins");
        message = "AlwaysPullImages would pull CoreDNS's image, which no registry has. Remove it, or turn kubegen.coredns off and install DNS as a chart.";
      }
    ];

    kubegen.programs.kube-apiserver = { inherit defaults; };

    systemd.services.kube-apiserver = lib.mkMerge [
      (service {
        description = "Kubernetes API server";
        gate = lib.concatMapStringsSep " || " etcdAnswers cfg.etcdServers;
        command = [ "${packages.kubernetes}/bin/kube-apiserver" ] ++ flags program.flags;
      })
      sandbox
      # While its only member restarts, it would hold every request. So it hands its clients over first.
      (lib.mkIf etcd.enable { partOf = [ "etcd.service" ]; wantedBy = [ "etcd.service" ]; })
      {
        after = [ "etcd.service" ]; # and so it stops first
        serviceConfig = {
          User = "kube-apiserver";
          LogsDirectory = toString (map (lib.removePrefix "/var/log/") ([ logs ] ++ moreLogs));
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
    kubegen.firewall.open = portsFor "control-plane";
    kubegen.persistence.directories.${logs} = { user = "kube-apiserver"; group = "kube-apiserver"; mode = "0700"; };
    kubegen.manifests.objects.kubegen-rbac = [
      adminsBinding
      (clusterRoleBinding "kubegen:kubelet-api" "system:kubelet-api-admin" [{ kind = "User"; name = catalogue.leaves.apiserver-kubelet-client.name; }])
    ];
  };
}
