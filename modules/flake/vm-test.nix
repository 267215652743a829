# Boots an inventory's own role modules in VMs. Only what a VM cannot share with the real machine is replaced.
{ pkgs, catalogue, modulesOf }:
let
  inherit (pkgs) lib;

  call = words: "${lib.escapeShellArgs words}\n";
  each = set: words: lib.concatStrings (lib.mapAttrsToList (name: value: call (words name value)) set);
  commas = lib.concatStringsSep ",";

  # Throwaway keys. They are in the Nix store, and so must never meet a real machine.
  keys = pkgs.runCommand "kubegen-test-keys" { nativeBuildInputs = [ pkgs.openssl ]; } (
    builtins.readFile ./test-keys.sh
    + each catalogue.cas (name: commonName: [ "ca" name commonName ])
    + each { server-token = "server"; agent-token = "node"; } (name: user: [ "k3s_token" name user ])
    + lib.concatMapStrings (node: call [ "token" node ]) catalogue.tokens
    + lib.concatStrings (lib.mapAttrsToList
      (node: { copies, leaves }:
        each copies (path: name: [ "copy" "${node}/${path}" name ])
        + each leaves (path: leaf: [ "leaf" "${node}/${path}" leaf.ca leaf.subject (commas leaf.usages) (commas (leaf.names or [ ])) ]))
      catalogue.nodes)
  );

  machine = name: { config, options, pkgs, ... }:
    let
      inherit (config.kubegen) cluster node persistence vip;
      neighbours = vip.addresses ++ lib.concatMap (other: cluster.nodes.${other}.addresses) (lib.attrNames catalogue.nodes);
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
          environment.persistence.${persistence.root}.directories = [ "/var/lib/nixos" ];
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
  nodes = lib.mapAttrs' (name: _: lib.nameValuePair "node-${name}" (machine name)) catalogue.nodes;

  testScript = { nodes, ... }:
    let
      configurations = map (name: nodes."node-${name}".kubegen) (lib.attrNames catalogue.nodes);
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
