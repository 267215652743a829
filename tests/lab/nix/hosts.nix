# The lab's system for each of these hosts. Those that ask nothing special of nixpkgs share one copy.
{ names, modules }: hosts:
let
  inherit (hosts.${builtins.head names}._module.specialArgs) modulesPath;
  pkgs = import "${modulesPath}/../.." { config = { }; overlays = [ ]; };

  sharing = { config, lib, ... }: {
    _module.args.pkgs = lib.mkIf
      (config.nixpkgs.config == { } && config.nixpkgs.overlays == [ ] && config.nixpkgs.hostPlatform.system == builtins.currentSystem)
      (lib.mkForce pkgs);
  };
in
pkgs.lib.genAttrs names
  (name: (hosts.${name}.extendModules { modules = modules ++ [ sharing ]; }).config.system.build.lab.drvPath)
