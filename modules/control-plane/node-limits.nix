# What a kubelet may not write into its own Node, beyond what NodeRestriction forbids.
# Pod networks, the scheduler and kubegen itself all believe what a Node says.
{ config, kubegenLib, lib, ... }:
let
  inherit (config.kubegen) cluster manifests;
  isOn = manifests.enable && cluster.nodes != { };
  literal = builtins.toJSON;
  name = "kubegen-node-limits";

  # The API server takes 100,000 characters in one expression, so the node table comes in parts.
  rowsInAPart = 100;
  names = lib.attrNames cluster.nodes;
  parts = lib.genList (index: lib.getAttrs (lib.sublist (index * rowsInAPart) rowsInAPart names) cluster.nodes)
    ((lib.length names + rowsInAPart - 1) / rowsInAPart);
  partNames = lib.imap0 (index: _: "variables.part${toString index}") parts;
  entry = node: row: { addresses = [ node ] ++ row.addresses or [ ]; labels = lib.mapAttrsToList (key: value: "${key}=${value}") (row.labels or { }); };
  inAnyPart = test: lib.concatStringsSep " || " ([ "false" ] ++ map test partNames);

  changed = part: ''
    [[object.metadata.?${part}.orValue({}), variables.old.?metadata.?${part}.orValue({})]].map(both,
      both[0].filter(key, both[0][?key] != both[1][?key]) + both[1].filter(key, !(key in both[0])))[0]'';
  # k3s and cloud controllers copy these annotations into the Node's addresses.
  addressesOf = node: ''
    ${node}.?status.?addresses.orValue([]).map(each, each.address) +
    ["alpha.kubernetes.io/provided-node-ip", "k3s.io/internal-ip", "k3s.io/external-ip"]
      .map(key, ${node}.?metadata.?annotations[?key].orValue("")).join(",").split(",")'';

  variables = [{ old = "oldObject == null ? dyn({}) : dyn(oldObject)"; } { name = "object.metadata.name"; }]
    ++ lib.imap0 (index: part: { "part${toString index}" = literal (lib.mapAttrs entry part); }) parts
    ++ [
    { labels = changed "labels"; }
    { annotations = changed "annotations"; }
    { oldAddresses = addressesOf "variables.old"; }
    { newAddresses = ''(${addressesOf "object"}).filter(each, !(each in variables.oldAddresses))''; }
  ];

  inventoryLabels = lib.attrNames (lib.mergeAttrsList (lib.catAttrs "labels" (lib.attrValues cluster.nodes)));
  refusals = {
    "A node may not choose its pod range." = ''
      object.spec.?podCIDR.orValue("") != variables.old.?spec.?podCIDR.orValue("") ||
      object.spec.?podCIDRs.orValue([]) != variables.old.?spec.?podCIDRs.orValue([])'';
    "A node may not report the name or an address of another node." = ''
      variables.newAddresses.exists(each, (each.contains(":") && !(isIP(each) && ip.isCanonical(each))) ||
        ${inAnyPart (part: "${part}.exists(node, node != variables.name && each in ${part}[node].addresses)")}) ||
      ("kubernetes.io/hostname" in variables.labels && object.metadata.?labels[?"kubernetes.io/hostname"].orValue("") != variables.name)'';
    "A node may not take a label that the inventory does not give it. If it does, deploy the control planes." = ''
      variables.labels.exists(key, key in ${literal inventoryLabels} &&
        ![key + "=" + object.metadata.?labels[?key].orValue("?")].exists(label,
          ${inAnyPart (part: "label in ${part}[?variables.name].?labels.orValue([])")}))'';
    "A node may not change what kubegen has recorded under kubegen.io/." = ''
      (variables.labels + variables.annotations).exists(key, key.startsWith("kubegen.io/"))'';
  };
in
{
  config.kubegen.operations.effects.limits = lib.mkIf isOn "refuses a kubelet that claims another node's range, address or label";
  config.kubegen.manifests.objects.${name} = lib.mkIf isOn (kubegenLib.admissionPolicy name {
    matchConstraints.resourceRules =
      [{ apiGroups = [ "" ]; apiVersions = [ "v1" ]; operations = [ "CREATE" "UPDATE" ]; resources = [ "nodes" "nodes/status" ]; }];
    matchConditions = [{ name = "kubelet"; expression = "'system:nodes' in request.userInfo.groups"; }];
    variables = lib.concatMap (lib.mapAttrsToList (name: expression: { inherit name expression; })) variables;
    validations = lib.mapAttrsToList (message: isSo: { inherit message; expression = "!(${isSo})"; reason = "Forbidden"; }) refusals;
  });
}
