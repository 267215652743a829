# The lab's system for each of these hosts. Those that ask nothing special of nixpkgs share one copy.
{ names, modules }: hosts:
let
  inherit (hosts.${builtins.head names}._module.specialArgs) modulesPath;
  pkgs = import "${modulesPath}/../.." { config = { }; overlays = [ ]; };

  sharing = { config, options, lib, ... }:
    let
      inherit (config) nixpkgs;
      system = if options.nixpkgs.hostPlatform.isDefined then nixpkgs.hostPlatform.system else nixpkgs.system;
      isPlain = nixpkgs.config == { } && nixpkgs.overlays == [ ] && system == builtins.currentSystem;
    in
    { _module.args.pkgs = lib.mkIf isPlain (lib.mkForce pkgs); };
in
pkgs.lib.genAttrs names
  (name: (hosts.${name}.extendModules { modules = modules ++ [ sharing ]; }).config.system.build.lab.drvPath)
