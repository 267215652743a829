# The unit that applies the in-cluster state: objects, charts, and each Node's labels, taints and pod ranges.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; })
    credential json kubeconfig localAPI option pair unprivileged;
  inherit (config.kubegen) cluster node;
  cfg = config.kubegen.manifests;

  name = "kubegen-apply";
  key = credential name;
  stem = "kube/super-admin";
  python = pkgs.python3.withPackages (packages: [ packages.cryptography packages.pyyaml ]);
  nullOrString = option (types.nullOr types.str) null;

  chart = types.submodule ({ name, ... }: {
    options = {
      chart = option types.str name "Its name in the repository, or an oci:// reference.";
      repository = nullOrString "The Helm repository.";
      version = nullOrString "The chart's version.";
      path = option (types.nullOr types.path) null "A local chart, in place of those three.";
      digest = nullOrString "A hash of the local chart; the lock's serial follows it.";
      namespace = option types.str "default" "Made when missing.";
      values = option (pkgs.formats.json { }).type { } "They enter the Nix store.";
      valuesFile = nullOrString "A file on the host with more values.";
      needs = option (types.listOf types.str) [ ] "Charts that must be ready first.";
      once = option types.bool false "Install it, then never touch it again.";
      timeout = option types.ints.positive 300 "Seconds for its hooks, and for it to be ready when another needs it.";
    };
  });

  # A store path takes its name from the file's, which may hold what that cannot.
  stored = path:
    if lib.isPath path then builtins.path { inherit path; name = lib.strings.sanitizeDerivationName (baseNameOf path); } else path;

  # The same on every control plane that runs the same generation.
  shared = {
    inherit (cluster) nodes serial;
    inherit (cfg) approveKubelets hostFiles objects;
    charts = lib.mapAttrs (_: each: each // { path = stored each.path; }) cfg.charts;
    controlPlanes = lib.attrNames
      (lib.filterAttrs (_: row: lib.any (address: lib.elem address cluster.apiServers) (row.addresses or [ ])) cluster.nodes);
  };
  digest = builtins.substring 0 16 (builtins.hashString "sha256" (builtins.toJSON shared));

  state = shared // {
    inherit digest;
    self = node.name;
    api = { server = localAPI; ca = key "kube/ca.pem"; certificate = key "${stem}.pem"; key = key "${stem}-key.pem"; };
  };
  readsHostFiles = cfg.hostFiles != { } || lib.any (each: each.valuesFile != null) (lib.attrValues cfg.charts);
in
{
  options.kubegen.manifests = {
    enable = lib.mkEnableOption "applying the in-cluster state from this control plane";
    objects = option (types.attrsOf (types.listOf types.raw)) { } ''
      Named groups of Kubernetes objects. They enter the Nix store. Give every control plane the same:
      what is no longer listed is deleted, unless it is a Namespace, a CRD or a volume.
    '';
    hostFiles = option (types.attrsOf types.str) { } "More groups: YAML files on the host, which may hold Secrets.";
    charts = option (types.attrsOf chart) { } "Helm releases.";
    helm = lib.mkPackageOption pkgs "kubernetes-helm" { };
    approveKubelets = option types.bool false "Whether to approve the kubelets' requests that match the node table.";
  };

  config = lib.mkIf cfg.enable {
    systemd.services.${name} = lib.mkMerge [
      (unprivileged {
        description = "Apply the in-cluster state";
        command = [ "${python}/bin/python3" "-Bu" "${./agent}" (json "cluster-state" state) ];
      })
      {
        after = [ "kube-apiserver.service" ];
        # Also without charts, since the last one may still have to be removed.
        path = [ cfg.helm ];
        environment = { HOME = "/run/${name}"; KUBECONFIG = kubeconfig { inherit name stem; server = localAPI; }; };
        serviceConfig.RuntimeDirectory = name;
      }
      (lib.mkIf readsHostFiles {
        serviceConfig = lib.genAttrs [ "AmbientCapabilities" "CapabilityBoundingSet" ] (_: "CAP_DAC_READ_SEARCH")
          // { ProtectHome = lib.mkForce "read-only"; };
      })
    ];

    kubegen.operations.facts.STATE = digest;
    kubegen.keys.consumers.${name} = [ "kube/ca.pem" ] ++ pair stem;
  };
}
