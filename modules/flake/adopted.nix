# The host in a machine's own flake, on which that machine's node is built. That flake gets our inputs, by name.
{ inputs, flake, host }:
let
  inherit (inputs.nixpkgs) lib;
  source = import (flake + "/flake.nix");

  names = lib.attrNames (removeAttrs (source.inputs or { } // builtins.functionArgs source.outputs) [ "self" ]);
  given = lib.genAttrs names (name: inputs.${name} or (throw "Add the input ${name} of ${toString flake} to flake.nix."));
  outputs = source.outputs (given // { inherit self; });
  self = outputs // { inherit outputs; inputs = given; outPath = flake; _type = "flake"; };

  hosts = outputs.nixosConfigurations or { };
  only = lib.attrNames hosts;
in
  hosts.${host} or (
    if lib.length only == 1 then hosts.${lib.head only}
    else throw "The machine's flake has no host ${host}, but: ${lib.concatStringsSep ", " only}."
  )
