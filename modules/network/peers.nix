# How a node knows the others. The control planes publish their table, and a worker follows that at run time.
# So a worker's system holds only its own row and theirs.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) byFamily commas credential internalOption nodeCommand pair paths ports sandbox service url;
  inherit (config.kubegen) cluster k3s kubelet-bootstrap manifests node wireguard;
  inherit (config.networking) firewall;
  cfg = config.kubegen.peers;

  name = "kubegen-peers";
  namespace = "kube-system";
  # Each is a ConfigMap, and on a worker a file under /run/kubegen-peers.
  reserved = [ name "kubegen-wireguard" ];
  published = if wireguard.enable then reserved else [ name ];
  table = lib.concatLines (lib.mapAttrsToList (peer: row: "${peer} ${commas row.addresses} ${commas row.podRanges or [ ]}") cluster.nodes);
  rbac = kind: { inherit kind; apiVersion = "rbac.authorization.k8s.io/v1"; metadata = { inherit name namespace; }; };

  # A worker reads with its kubelet's certificate, wherever that is.
  isIssued = !k3s.enable && !kubelet-bootstrap.enable;
  identity =
    if isIssued then map (credential name) (pair paths.kubelet-client)
    else if k3s.enable then map (suffix: "/var/lib/rancher/k3s/agent/client-kubelet.${suffix}") [ "crt" "key" ]
    else lib.replicate 2 "/var/lib/kubelet/pki/kubelet-client-current.pem";
  usesIptables = config.kubegen.firewall.enable && firewall.enable && firewall.backend == "iptables";

  command = lib.getExe (nodeCommand name {
    command = "peers";
    settings = {
      inherit identity published;
      inherit (cfg) tables;
      servers = map (address: url address ports.api.port) cluster.apiServers;
      ca = credential name paths.ca;
      known = kubegenLib.peers;
      iptables = lib.optionals usesIptables (lib.attrNames (lib.filterAttrs (_: own: own != [ ]) (byFamily node.addresses)));
    };
    tools = [ pkgs.nftables ] ++ lib.optional usesIptables firewall.package;
  });

  keysObject = "/run/kubegen-apply/wireguard.json";
  writeKeysObject = kubegenLib.script "wireguard-keys-object" {
    runtimeInputs = [ config.kubegen.packages.kubernetes ];
    text = ''
      kubectl create configmap kubegen-wireguard --namespace=${namespace} --dry-run=client --output=json \
        --from-file=rows=${credential "kubegen-apply" paths.wireguard-peers} >${keysObject}
    '';
  };
in
{
  options.kubegen.peers = {
    follow = internalOption lib.types.bool false
      "Whether this node learns the others from the control planes.";
    known = internalOption (lib.types.lazyAttrsOf (import ../node/row.nix lib)) { }
      "The rows that this system is built with: all, unless it follows."
    // { apply = rows: if cfg.follow then rows else cluster.nodes; };
    tables = internalOption (lib.types.listOf lib.types.str) [ ]
      "The nftables tables that have the sets of nodes.";
  };

  config = lib.mkMerge [
    (lib.mkIf (config.kubegen.enable && cfg.follow) {
      systemd.services.${name} = lib.mkMerge [
        (service { description = "Learn the other nodes from the control planes"; command = [ command "follow" ]; })
        sandbox
        {
          # No pod starts before the sets are filled from the copy on disk.
          after = [ "firewall.service" "nftables.service" "kubegen-forwarding.service" "kubegen-masquerade.service" ];
          before = [ "containerd.service" "kubelet.service" "k3s.service" ];
          serviceConfig = {
            ExecStartPre = [ "${command} load" ];
            CapabilityBoundingSet = "CAP_NET_ADMIN CAP_NET_RAW";
            ProtectSystem = lib.mkForce "full";
            RuntimeDirectory = name;
            RuntimeDirectoryPreserve = true;
          };
          unitConfig.RequiresMountsFor = [ "/var/lib/kubelet" ];
        }
      ];
      kubegen.keys.consumers.${name} = [ paths.ca ] ++ lib.optionals isIssued (pair paths.kubelet-client);
      kubegen.operations.learnt = map (each: "/run/${name}/${each}") published;
    })

    (lib.mkIf (manifests.enable && cluster.nodes != { }) {
      kubegen.operations.facts.PUBLISHES = builtins.hashString "sha256" table;
      kubegen.manifests.objects.${name} = [
        { apiVersion = "v1"; kind = "ConfigMap"; metadata = { inherit name namespace; }; data.rows = table; }
        (rbac "Role" // {
          rules = [{ apiGroups = [ "" ]; resources = [ "configmaps" ]; resourceNames = published; verbs = [ "get" "watch" ]; }];
        })
        (rbac "RoleBinding" // {
          roleRef = { inherit name; apiGroup = "rbac.authorization.k8s.io"; kind = "Role"; };
          subjects = [ (kubegenLib.group "system:nodes") ];
        })
      ]
      # Many charts let their pods write any ConfigMap, and a worker has the tokens of its pods.
      ++ kubegenLib.admissionPolicy name {
        matchConstraints.resourceRules =
          [{ apiGroups = [ "" ]; apiVersions = [ "v1" ]; operations = [ "CREATE" "UPDATE" "DELETE" ]; resources = [ "configmaps" ]; resourceNames = reserved; }];
        validations = [{
          expression = "request.namespace != '${namespace}' || 'system:masters' in request.userInfo.groups";
          message = "Only the control planes tell the nodes about each other. Change the inventory, and deploy.";
          reason = "Forbidden";
        }];
      };
    })

    # The public keys change without a new system, so they come from the key files.
    (lib.mkIf (manifests.enable && wireguard.enable) {
      kubegen.keys.consumers.kubegen-apply = [ paths.wireguard-peers ];
      kubegen.manifests.hostFiles.kubegen-wireguard = keysObject;
      systemd.services.kubegen-apply.serviceConfig.ExecStartPre = [ (lib.getExe writeKeysObject) ];
    })
  ];
}
