# A rendered flake's outputs. hosts/default.nix calls this with its table of hosts.
{ inputs, shared, test, hosts }:
let
  inherit (inputs) nixpkgs;
  inherit (nixpkgs) lib;

  role = host: [ ../. shared host.role ];

  # By its path, so that the input may be a flake or a plain source.
  fromInput = name: file: "${inputs.${name} or (throw "Add ${name} to the flake's inputs: github:nix-community/${name}")}/${file}";
  impermanence = host: lib.optional (host.impermanent or false) (fromInput "impermanence" "nixos.nix");
  machine = host: lib.optionals (host ? machine) [ (fromInput "disko" "module.nix") ../machine host.machine ];

  # Without `lib`, so that importing a role needs no inputs.
  nixosModules = builtins.mapAttrs (_: host: { imports = role host ++ host.modules or [ ]; }) hosts;

  configuration = name: host: lib.nameValuePair (host.attribute or name) (lib.nixosSystem {
    specialArgs = { inherit inputs; };
    modules = impermanence host ++ machine host ++ [
      nixosModules.${name}
      host.configuration
      {
        networking.hostName = lib.mkDefault name;
        networking.domain = lib.mkIf (host ? domain) (lib.mkDefault host.domain);
        # Stronger than the default in a hardware-configuration.nix.
        nixpkgs.hostPlatform = lib.mkOverride 900 host.system;
      }
    ];
  });
in
{
  inherit nixosModules;

  nixosConfigurations = lib.mapAttrs' configuration (lib.filterAttrs (_: host: host ? configuration) hosts);

  checks = lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: {
    cluster = import ./vm-test.nix {
      pkgs = nixpkgs.legacyPackages.${system};
      test = import test;
      modulesOf = name: role hosts.${name} ++ impermanence hosts.${name};
    };
  });
}
