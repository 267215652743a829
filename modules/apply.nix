# The unit that applies the in-cluster state: objects, charts, and each Node's labels, taints and pod ranges.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) amongKeys constants credential escapeSpecifiers internalOption json keyFile kubeconfig localAPI nodeProgram nullableOption pair paths script unprivileged;
  inherit (config.kubegen) cluster load-balancer node;
  cfg = config.kubegen.manifests;

  name = "kubegen-apply";
  key = credential name;
  stem = paths.super-admin;
  python = pkgs.python3.withPackages (packages: [ packages.cryptography packages.pyyaml ]);

  chart = types.submodule ({ name, ... }: {
    options = {
      chart = mkOption {
        type = types.str;
        default = name;
        defaultText = lib.literalMD "the release's name";
        example = "oci://registry.example.org/charts/app";
        description = "Its name in the repository, or an oci:// reference.";
      };
      repository = nullableOption types.str "https://charts.example.org"
        "The Helm repository.";
      version = nullableOption types.str "1.2.3"
        "The chart's version.";
      path = nullableOption types.path (lib.literalExpression "./charts/app")
        "A local chart, in place of `repository`, `chart` and `version`.";
      digest = internalOption (types.nullOr types.str) null
        "A hash of the local chart; the lock's serial follows it.";
      namespace = mkOption {
        type = types.str;
        default = constants.defaults.chart.namespace;
        example = "apps";
        description = "The release's namespace, which is created if missing.";
      };
      values = mkOption {
        inherit (pkgs.formats.json { }) type;
        default = { };
        example = { replicaCount = 2; };
        description = "The chart's values. They enter the Nix store, so no secrets.";
      };
      valuesFile = nullableOption types.str "/run/secrets/app.yaml"
        "A file with more values: on the host, or if relative, among its keys.";
      credentialsFile = nullableOption types.str "/run/secrets/charts"
        "Such a file that holds `user:password` for the repository.";
      ca = nullableOption types.str (lib.literalExpression "builtins.readFile ./charts-ca.pem")
        "The repository's CA, as PEM text.";
      needs = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "cert-manager" ];
        description = "Charts that must be ready first.";
      };
      once = mkOption {
        type = types.bool;
        default = false;
        description = "Install it, then never touch it again.";
      };
      crdsOnly = mkOption {
        type = types.bool;
        default = false;
        description = "Apply only its CRDs, and make no release.";
      };
      timeout = mkOption {
        type = types.ints.positive;
        default = constants.defaults.chart.timeout;
        example = 600;
        description = "Seconds for its hooks, and for it to be ready when another needs it.";
      };
    };
  });

  # A store path takes its name from the file's, which may hold what that cannot.
  stored = path:
    if lib.isPath path then builtins.path { inherit path; name = lib.strings.sanitizeDerivationName (baseNameOf path); } else path;

  # The same on every control plane that runs the same generation.
  shared = {
    # Raise it when an earlier agent must not act on this state.
    format = 2;
    inherit (cluster) nodes serial;
    inherit (cfg) approveKubelets hostFiles objects traefikNamespace;
    charts = lib.mapAttrs (_: each: each // { path = stored each.path; ca = lib.mapNullable (builtins.toFile "chart-ca.pem") each.ca; }) cfg.charts;
    controlPlanes = lib.attrNames
      (lib.filterAttrs (_: row: lib.any (address: lib.elem address cluster.apiServers) (row.addresses or [ ])) cluster.nodes);
  } // lib.optionalAttrs load-balancer.enable { loadBalancer = { inherit (load-balancer) hostPorts; }; };
  digest = builtins.substring 0 16 (builtins.hashString "sha256" (builtins.toJSON shared));

  state = shared // {
    inherit digest;
    self = node.name;
    inherit (cluster) kubernetesVersion;
    trialPhase = "${constants.trialDir}/phase";
    api = { server = localAPI; ca = key paths.ca; certificate = key "${stem}.pem"; key = key "${stem}-key.pem"; };
  };
  command = [ "${python}/bin/python3" "-Iu" (lib.getExe nodeProgram) "agent" (json "cluster-state" state) ];
  # What `kubegen` asks over SSH. Helm needs the unit's proxy there too.
  commands = map
    (verb: script "kubegen-${verb}" {
      runtimeInputs = [ cfg.helm ];
      runtimeEnv = lib.mapAttrs (_: lib.replaceStrings [ "%%" ] [ "%" ])
        (lib.filterAttrs (variable: value: lib.hasSuffix "_proxy" variable && value != null) config.systemd.services.${name}.environment)
      // { KEY_DIR = config.kubegen.keys.dir; KUBECONFIG = kubeconfig { inherit name stem; server = localAPI; locate = keyFile; }; };
      text = ''exec ${toString command} ${verb} ${toString (map (file: ''"$KEY_DIR/${file}"'') ([ paths.ca ] ++ pair stem))} "$@"'';
    }) [ "differences" "report" "prune" ];
  secretFiles = lib.remove null
    (lib.attrValues cfg.hostFiles ++ lib.concatMap (each: [ each.valuesFile each.credentialsFile ]) (lib.attrValues cfg.charts));
in
{
  options.kubegen.manifests = {
    enable = lib.mkEnableOption "applying the manifests and charts from this control plane";
    objects = mkOption {
      type = types.attrsOf (types.listOf types.raw);
      default = { };
      example = { apps = [{ apiVersion = "v1"; kind = "Namespace"; metadata.name = "apps"; }]; };
      description = ''
        Named groups of Kubernetes objects. They enter the Nix store. Give every control plane the same:
        what is no longer listed is deleted, unless it holds data.
      '';
    };
    hostFiles = mkOption {
      type = types.attrsOf types.str;
      default = { };
      example = { passwords = "/run/secrets/passwords.yaml"; };
      description = "More groups of objects: YAML files that may hold Secrets. They are on the host, or if relative, among its keys.";
    };
    charts = mkOption {
      type = types.attrsOf chart;
      default = { };
      example = { app = { repository = "https://charts.example.org"; version = "1.2.3"; }; };
      description = "Helm releases.";
    };
    helm = lib.mkPackageOption pkgs "kubernetes-helm" { };
    traefikNamespace = nullableOption types.str "traefik"
      "Where Traefik runs, if it is to redirect plain HTTP for each Ingress with `tls`.";
    approveKubelets = internalOption types.bool false
      "Whether to approve the kubelets' requests that match the node table.";
  };

  config = lib.mkIf cfg.enable {
    systemd.services.${name} = lib.mkMerge [
      (unprivileged {
        description = "Apply the in-cluster state";
        inherit command;
      })
      {
        after = [ "kube-apiserver.service" ];
        path = [ cfg.helm ];
        environment = {
          HOME = "/run/${name}";
          KEY_DIR = escapeSpecifiers config.kubegen.keys.dir;
          KUBECONFIG = kubeconfig { inherit name stem; server = localAPI; };
        };
        serviceConfig.RuntimeDirectory = name;
      }
      (lib.mkIf (secretFiles != [ ]) {
        serviceConfig = lib.genAttrs [ "AmbientCapabilities" "CapabilityBoundingSet" ] (_: "CAP_DAC_READ_SEARCH")
          // { ProtectHome = lib.mkForce "read-only"; };
      })
    ];

    environment.systemPackages = commands;
    kubegen.operations.facts.STATE = digest;
    kubegen.operations.effects.redirects = lib.mkIf (cfg.traefikNamespace != null) "has Traefik redirect plain HTTP for each Ingress with tls";
    kubegen.keys.secrets = amongKeys secretFiles;
    kubegen.keys.consumers.${name} = [ paths.ca ] ++ pair stem;
  };
}
