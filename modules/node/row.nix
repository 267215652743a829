# The type of a row in `kubegen.cluster.nodes`. A submodule for each would make every host's evaluation slow
# in a large cluster.
lib:
let
  listOf = check: value: lib.isList value && lib.all check value;
  isTaint = taint: lib.isAttrs taint
    && lib.isString (taint.key or null)
    && lib.isString (taint.value or "")
    && lib.elem (taint.effect or null) [ "NoSchedule" "PreferNoSchedule" "NoExecute" ];

  fields = {
    addresses = {
      check = value: value != [ ] && listOf (each: lib.isString each && !lib.hasInfix "/" each) value;
      wanted = ''a list of addresses without prefix lengths, such as [ "192.0.2.11" ]'';
    };
    podRanges = {
      check = listOf (each: lib.isString each && lib.hasInfix "/" each);
      wanted = ''a list of ranges, such as [ "10.244.0.0/24" ]'';
    };
    labels = {
      check = value: lib.isAttrs value && lib.all lib.isString (lib.attrValues value);
      wanted = ''a set of strings, such as { tier = "web"; }'';
    };
    taints = {
      check = listOf isTaint;
      wanted = ''a list such as [{ key = "gpu"; value = "yes"; effect = "NoSchedule"; }]'';
    };
  };
in
lib.mkOptionType {
  name = "node";
  description = "set of addresses, podRanges, labels and taints";
  descriptionClass = "noun";
  check = lib.isAttrs;
  merge = location: definitions:
    let
      row = lib.mergeOneOption location definitions;
      named = name: "`${lib.showOption (location ++ [ name ])}' in ${(lib.head definitions).file}";
      isWrong = name: if row ? ${name} then !fields.${name}.check row.${name} else name == "addresses";
      wrong = lib.filter isWrong (lib.attrNames fields);
      unknown = lib.attrNames (removeAttrs row (lib.attrNames fields));
    in
    if wrong != [ ] then throw "${named (lib.head wrong)} must be ${fields.${lib.head wrong}.wanted}."
    else
      lib.warnIf (unknown != [ ])
        "${named (lib.head unknown)} is ignored. A node has ${lib.concatStringsSep ", " (lib.attrNames fields)}."
        row;
}
