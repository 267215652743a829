# kubegen-node, compiled ahead of time so that it starts quickly. It is the same on every node.
{ pkgs
  # `kubegen render` puts the source among the modules.
, folder ? if builtins.pathExists ./kubegen_node then ./kubegen_node else ../node/kubegen_node
}:
let
  source = builtins.path { name = "kubegen-node-source"; path = folder; filter = path: _: baseNameOf path != "__pycache__"; };
  python = "${pkgs.python3}/bin/python3";
in
pkgs.runCommand "kubegen-node" { meta.mainProgram = "kubegen-node"; } ''
  mkdir -p $out/bin $out/share/kubegen
  cp -r --no-preserve=mode ${source} $out/share/kubegen/kubegen_node
  ${python} -m compileall -q --invalidation-mode=unchecked-hash $out/share
  cat >$out/bin/kubegen-node <<END
  #!${python} -ISu
  import sys
  sys.path.insert(0, "$out/share/kubegen")
  import kubegen_node.__main__
  END
  chmod +x $out/bin/kubegen-node
''
