# Openings by port and source, for either back end of the NixOS firewall.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) addressesOf byFamily commas internalOption nftSet nodeSets nullableOption ports;
  inherit (config.kubegen) cluster peers sockets;
  inherit (config.networking) firewall nftables;
  cfg = config.kubegen.firewall;

  rows = lib.attrValues peers.known;
  withAllFamilies = primaries: lib.unique
    (primaries ++ lib.concatMap (row: lib.optionals (lib.elem (lib.head row.addresses) primaries) row.addresses) rows);
  # Across a router, in other pod networks, and to a host without pods, a pod may get its node's address on the way.
  seesPods = cluster.network.cni == "routed" && cluster.network.tunnel != "vxlan" && config.kubegen.node.podRanges != [ ];
  sources = {
    control-planes = withAllFamilies cluster.apiServers;
    etcd-members = lib.attrValues cluster.etcdMembers;
    pods = cluster.network.pods ++ lib.optional (!seesPods) "nodes";
  };

  fromTable = name:
    let entry = ports.${name};
    in { inherit (entry) protocol from; ports = lib.optional (entry ? port) entry.port; };
  isExposed = socket: !(lib.hasPrefix "127." socket.address || lib.elem socket.address [ "::1" "localhost" ]);
  # Those that follow a program's settings.
  moved = name: lib.unique (map (socket: fromTable name // { ports = [ socket.port ]; }) (lib.filter isExposed sockets.${name}));
  named = name: if sockets ? ${name} then moved name else [ (fromTable name) ];
  # The nodes are a set or a chain of their own, which a worker fills at run time.
  withAddresses = opening:
    let from = lib.concatMap (source: sources.${source} or [ source ]) opening.from;
    in opening // (if opening.from == null || lib.elem "anywhere" opening.from then { from = null; }
    else { from = lib.remove "nodes" from; fromNodes = lib.elem "nodes" from; });
  openings = map withAddresses (lib.concatMap named (lib.unique (cfg.open ++ lib.attrNames sockets)) ++ cfg.allow);

  span = separator: opening: lib.concatMapStringsSep separator toString (lib.unique opening.ports);
  perFamily = rule: opening: lib.concatStrings
    (lib.mapAttrsToList (family: addresses: lib.optionalString (addresses != [ ]) (rule family addresses)) (byFamily opening.from));

  nftRules = opening:
    let accept = "meta l4proto ${opening.protocol}${lib.optionalString (opening.ports != [ ]) " th dport ${span "-" opening}"} accept\n";
    in if opening.from == null then accept
    else perFamily (family: addresses: "${family} saddr ${nftSet addresses} ${accept}") opening
      + lib.optionalString opening.fromNodes "ip saddr @nodes-ip ${accept}ip6 saddr @nodes-ip6 ${accept}";

  iptablesRules = opening:
    let match = "-A nixos-fw -p ${opening.protocol}${lib.optionalString (opening.ports != [ ]) " --dport ${span ":" opening}"}";
    in if opening.from == null then "ip46tables ${match} -j nixos-fw-accept\n"
    else perFamily (family: addresses: "${family}tables -w ${match} -j nixos-fw-accept -s ${commas addresses}\n") opening
      + lib.optionalString opening.fromNodes "ip46tables ${match} -j kubegen-nodes\n";

  # The chain outlasts a reload, which must be free to delete nixos-fw-accept.
  nodesChain = ''
    ip46tables -F kubegen-nodes 2>/dev/null || true
    iptables -w -N kubegen-nodes 2>/dev/null || true
    ip6tables -w -N kubegen-nodes 2>/dev/null || true
  '' + perFamily (family: addresses: "${family}tables -w -A kubegen-nodes -j ACCEPT -s ${commas addresses}\n") { from = addressesOf peers.known; }
  + lib.optionalString peers.follow ''
    for tool in iptables ip6tables; do
      [ ! -e /run/kubegen-peers/$tool ] || $tool-restore --wait --noflush /run/kubegen-peers/$tool
    done
  '';
in
{
  options.kubegen.firewall = {
    enable = mkOption {
      type = types.bool;
      default = config.kubegen.enable;
      defaultText = lib.literalExpression "config.kubegen.enable";
      description = "Whether to open the cluster's ports in the NixOS firewall.";
    };
    open = internalOption (types.listOf (types.enum (lib.attrNames ports))) [ ]
      "Entries of ports.toml; each component adds its own.";
    allow = mkOption {
      type = types.listOf (types.submodule {
        options.ports = mkOption {
          type = types.coercedTo types.port lib.singleton (types.listOf types.port);
          default = [ ];
          example = [ 8000 8100 ];
          description = "A port, or the first and last of a range.";
        };
        options.protocol = mkOption {
          type = types.str;
          default = "tcp";
          example = "udp";
          description = "The protocol's name or number.";
        };
        options.from = nullableOption (types.listOf types.str) [ "192.0.2.0/24" "pods" ]
          "Addresses, ranges and the groups of ports.toml; anywhere when null.";
      });
      default = [ ];
      example = [{ ports = 9100; from = [ "192.0.2.0/24" ]; }];
      description = "More ports to open.";
    };
  };

  config = lib.mkIf cfg.enable {
    networking.firewall = {
      extraInputRules = lib.mkIf (firewall.backend == "nftables") (lib.concatMapStrings nftRules openings);
      extraCommands = lib.mkIf (firewall.backend == "iptables") (nodesChain + lib.concatMapStrings iptablesRules openings);
    };
    networking.nftables.tables = lib.mkIf (firewall.enable && firewall.backend == "nftables") { nixos-fw.content = lib.mkBefore nodeSets; };
    kubegen.peers.tables = [ "nixos-fw" ];

    # A reload must not take kube-proxy's and the pod network's rules along.
    networking.nftables.flushRuleset = lib.mkOverride 900 false;

    assertions = [
      {
        assertion = nftables.enable -> !nftables.flushRuleset;
        message = "networking.nftables.flushRuleset would erase the cluster's rules at each reload. Turn it off, and use networking.nftables.tables.";
      }
      {
        assertion = firewall.enable -> lib.elem firewall.backend [ "iptables" "nftables" ];
        message = "kubegen.firewall does not know the back end ${firewall.backend}. Set kubegen.firewall.enable = false, and open the ports in ports.toml yourself.";
      }
    ];

    warnings = lib.optional (nftables.enable && (nftables.ruleset != "" || nftables.rulesetFile != null) && nftables.extraDeletions == "") ''
      kubegen turns networking.nftables.flushRuleset off, so a reload adds your own ruleset again without removing it.
      Move it to networking.nftables.tables, or delete its tables in networking.nftables.extraDeletions.
    '';
  };
}
