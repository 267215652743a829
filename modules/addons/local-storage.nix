# Volumes in a folder on each node, made by local-path-provisioner.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) clusterRoleBinding constants escapeSpecifiers;
  inherit (config.kubegen) k3s kubelet;
  cfg = config.kubegen.local-storage;

  metadata = { name = "local-path-provisioner"; namespace = constants.localStorage.namespace; };
  labels.app = metadata.name;
  account = [ ({ kind = "ServiceAccount"; } // metadata) ];
  rbac = "rbac.authorization.k8s.io";
  may = verbs: group: resources: { apiGroups = [ group ]; inherit resources verbs; };
  read = [ "get" "list" "watch" ];
  manage = read ++ [ "create" "delete" "patch" "update" ];

  # The provisioner runs this pod on a volume's node, to make or delete the folder.
  helper = {
    apiVersion = "v1";
    kind = "Pod";
    metadata.name = "helper-pod";
    spec = {
      containers = [{ name = "helper-pod"; image = cfg.helperImage; imagePullPolicy = "IfNotPresent"; }];
      priorityClassName = "system-node-critical";
      tolerations = [{ operator = "Exists"; }];
    };
  };

  container = {
    name = "provisioner";
    inherit (cfg) image;
    command = [ "local-path-provisioner" "start" "--config=/etc/config/config.json" "--service-account-name=${metadata.name}" ];
    env = lib.mapAttrsToList lib.nameValuePair
      { CONFIG_MOUNT_PATH = "/etc/config/"; HEALTH_PORT = "8080"; POD_NAMESPACE = metadata.namespace; };
    readinessProbe = { httpGet = { path = "/ready"; port = 8080; }; periodSeconds = 5; timeoutSeconds = 3; };
    resources.requests = { cpu = "10m"; memory = "32Mi"; };
    securityContext = {
      allowPrivilegeEscalation = false;
      capabilities.drop = [ "ALL" ];
      readOnlyRootFilesystem = true;
      runAsNonRoot = true;
      runAsUser = 65532;
    };
    volumeMounts = [{ name = "config"; mountPath = "/etc/config"; readOnly = true; }];
  };

  settings = {
    "config.json" = builtins.toJSON { nodePathMap = [{ node = "DEFAULT_PATH_FOR_NON_LISTED_NODES"; paths = [ cfg.path ]; }]; };
    "helperPod.yaml" = builtins.toJSON helper;
    setup = ''mkdir -p -m 0777 "$VOL_DIR"'';
    teardown = ''rm -rf "$VOL_DIR"'';
  };

  objects = [
    {
      apiVersion = "v1";
      kind = "Namespace";
      metadata = { name = metadata.namespace; labels."pod-security.kubernetes.io/enforce" = "privileged"; };
    }
    { apiVersion = "v1"; kind = "ServiceAccount"; inherit metadata; }
    { apiVersion = "${rbac}/v1"; kind = "Role"; inherit metadata; rules = [ (may manage "" [ "pods" ]) (may read "" [ "configmaps" "pods/log" ]) ]; }
    {
      apiVersion = "${rbac}/v1";
      kind = "RoleBinding";
      inherit metadata;
      roleRef = { apiGroup = rbac; kind = "Role"; inherit (metadata) name; };
      subjects = account;
    }
    {
      apiVersion = "${rbac}/v1";
      kind = "ClusterRole";
      metadata.name = "kubegen:local-storage";
      rules = [
        (may read "" [ "nodes" "persistentvolumeclaims" "pods" ])
        (may read "storage.k8s.io" [ "storageclasses" ])
        (may manage "" [ "persistentvolumes" ])
        (may [ "create" "patch" ] "" [ "events" ])
      ];
    }
    (clusterRoleBinding "kubegen:local-storage" "kubegen:local-storage" account)
    { apiVersion = "v1"; kind = "ConfigMap"; metadata = metadata // { name = "local-path-config"; }; data = settings; }
    {
      apiVersion = "apps/v1";
      kind = "Deployment";
      inherit metadata;
      spec = {
        selector.matchLabels = labels;
        strategy.type = "Recreate"; # it has no leader election
        template.metadata = {
          inherit labels;
          annotations."kubegen.io/settings" = builtins.hashString "sha256" (builtins.toJSON settings);
        };
        template.spec = {
          containers = [ container ];
          priorityClassName = "system-cluster-critical";
          securityContext.seccompProfile.type = "RuntimeDefault";
          serviceAccountName = metadata.name;
          tolerations = map (key: { inherit key; operator = "Exists"; }) [ "CriticalAddonsOnly" constants.controlPlaneLabel ];
          volumes = [{ name = "config"; configMap.name = "local-path-config"; }];
        };
      };
    }
    {
      apiVersion = "storage.k8s.io/v1";
      kind = "StorageClass";
      metadata.name = constants.localStorage.class;
      metadata.annotations = {
        "storageclass.kubernetes.io/is-default-class" = lib.boolToString cfg.default;
        # If its folder is missing, a pod then waits. With hostPath it would get a new, empty one.
        defaultVolumeType = "local";
      };
      provisioner = "rancher.io/local-path";
      volumeBindingMode = "WaitForFirstConsumer";
    }
  ];
in
{
  options.kubegen.local-storage = {
    enable = lib.mkEnableOption "volumes on the nodes' own disks. Give every node the same";
    path = mkOption {
      type = types.str;
      default = constants.localStorage.path;
      example = "/srv/volumes";
      description = "The folder for new volumes, on every node.";
    };
    default = mkOption {
      type = types.bool;
      default = true;
      description = "Whether its StorageClass is the cluster's default.";
    };
    image = mkOption {
      type = types.str;
      default = constants.localStorage.images.provisioner;
      example = "registry.example.org/local-path-provisioner:v0.0.37";
      description = "The provisioner's image.";
    };
    helperImage = mkOption {
      type = types.str;
      default = constants.localStorage.images.helper;
      example = "registry.example.org/busybox:1.37.0";
      description = "An image with `/bin/sh`, `mkdir` and `rm`.";
    };
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    (lib.mkIf (kubelet.enable || k3s.enable) {
      # Each volume is open to all, so that any pod's user can write. The host's users must not get that far.
      kubegen.persistence.directories.${cfg.path}.mode = "0700";
      systemd.tmpfiles.settings.kubegen-volumes.${escapeSpecifiers cfg.path}.d.mode = ":0700";
      systemd.services.${if k3s.enable then "k3s" else "kubelet"}.unitConfig.RequiresMountsFor = [ ''"${escapeSpecifiers cfg.path}"'' ];
    })
    (lib.mkIf k3s.enable { kubegen.k3s.settings.default-local-storage-path = cfg.path; })
    (lib.mkIf (!k3s.enable) { kubegen.manifests.objects.kubegen-local-storage = objects; })
  ]);
}
