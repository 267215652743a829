# Boots an inventory's own role modules in VMs. Only what a VM cannot share with the real machine is replaced.
{ pkgs, test, modulesOf }:
let
  inherit (pkgs) lib;

  call = words: "${lib.escapeShellArgs words}\n";
  each = set: words: lib.concatStrings (lib.mapAttrsToList (name: value: call (words name value)) set);
  commas = lib.concatStringsSep ",";

  catalogue = lib.importTOML test.catalogue;

  keysOf = name: node:
    let
      own = kind: lib.filterAttrs (_: entry: lib.intersectLists entry.for node.parts != [ ]) (catalogue.${kind} or { });
      names = test.names // { node = node.names; };
      leaf = _: entry: [
        "leaf"
        "${name}/${entry.path}"
        entry.ca
        "${lib.concatMapStrings (group: "/O=${group}") (entry.groups or [ ])}/CN=${lib.replaceStrings [ "{node}" ] [ name ] entry.name}"
        (commas (map (usage: "${usage}Auth") (entry.usages or [ "client" ])))
        (commas (lib.unique (lib.concatMap (kind: names.${kind}) (entry.names or [ ]))))
      ];
      bootstrap = own "bootstrap";
      wireguard = own "wireguard";
    in
    {
      secrets = lib.optionalString (bootstrap ? bootstrap-token) (call [ "token" name bootstrap.bootstrap-token.path ])
        + lib.optionalString (wireguard != { }) (call [ "wireguard" name wireguard.wireguard-keys.path ]);
      files = each (own "copies") (_: entry: [ "copy" "${name}/${entry.path}" entry.of ])
        + each (own "leaves") leaf
        + lib.optionalString (wireguard != { }) (call [ "copy" "${name}/${wireguard.wireguard-peers.path}" "wireguard-peers" ])
        + lib.optionalString (bootstrap ? bootstrap-tokens) (call [ "copy" "${name}/${bootstrap.bootstrap-tokens.path}" "tokens.json" ]);
    };
  ofAllNodes = step: lib.concatStrings (lib.mapAttrsToList (name: node: (keysOf name node).${step}) test.nodes);

  # Throwaway keys. They are in the Nix store, and so must never meet a real machine.
  keys = pkgs.runCommand "kubegen-test-keys" { nativeBuildInputs = [ pkgs.openssl ]; } (
    builtins.readFile ./test-keys.sh
    + each catalogue.cas (name: commonName: [ "ca" name commonName ])
    + each (catalogue.tokens or { }) (name: form: [ "join_token" name form ])
    + ofAllNodes "secrets"
    + ofAllNodes "files"
  );

  machine = name: { config, options, pkgs, ... }:
    let
      inherit (config.kubegen) cluster node persistence vip;
      neighbours = vip.addresses ++ lib.concatMap (other: cluster.nodes.${other}.addresses) (lib.attrNames test.nodes);
      family = isIPv6: prefixLength:
        let hosts = addresses: map (address: { inherit address prefixLength; }) (lib.filter (address: lib.hasInfix ":" address == isIPv6) addresses);
        in { addresses = hosts node.addresses; routes = hosts (lib.subtractLists node.addresses neighbours); };
    in
    {
      imports = modulesOf name ++ [ ./vm-offline.nix ];

      config = lib.mkMerge [
        {
          virtualisation = { cores = 2; memorySize = 2048; diskSize = 4096; interfaces.eth1.vlan = 1; };
          networking.interfaces.eth1 = { ipv4 = family false 32; ipv6 = family true 128; };

          systemd.services.test-keys = {
            wantedBy = [ "kubernetes.target" ];
            before = map (unit: "${unit}.service") (lib.attrNames config.kubegen.keys.consumers);
            unitConfig.ConditionPathExists = "!${config.kubegen.keys.dir}";
            serviceConfig = { Type = "oneshot"; RemainAfterExit = true; UMask = "0077"; };
            environment.KEY_DIR = config.kubegen.keys.dir;
            script = ''
              mkdir -p "$KEY_DIR"
              cp -rT --no-preserve=mode ${keys}/${name} "$KEY_DIR"
            '';
          };
        }
        (lib.optionalAttrs (options.environment ? persistence) {
          kubegen.keys.dir = lib.mkForce "${persistence.root}/keys";
          environment.persistence.${persistence.root}.directories = [ "/var/lib/nixos" "/var/log" ];
          virtualisation.fileSystems = {
            "/" = { device = lib.mkForce "none"; fsType = lib.mkForce "tmpfs"; options = [ "mode=755" ]; };
            ${persistence.root} = { device = "/dev/vda"; fsType = "ext4"; neededForBoot = true; };
          };
        })
      ];
    };
in
pkgs.testers.runNixOSTest {
  name = "cluster-serves-pods-and-survives-a-reboot";

  # With a prefix, since the driver makes a Python variable of each name.
  nodes = lib.mapAttrs' (name: _: lib.nameValuePair "node-${name}" (machine name)) test.nodes;

  testScript = { nodes, ... }:
    let
      configurations = map (name: nodes."node-${name}".kubegen) (lib.attrNames test.nodes);
      running = components: builtins.toJSON
        (map (each: each.node.name) (lib.filter (each: lib.any (component: each.${component}.enable) components) configurations));
    in
    ''
      etcd_members = ${running [ "etcd" ]}
      control_planes = ${running [ "manifests" ]}
      kubelets = ${running [ "kubelet" "k3s" ]}
      domain = ${builtins.toJSON (lib.head configurations).cluster.network.domain}
      ${builtins.readFile ./vm-test.py}
    '';
}
