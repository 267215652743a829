# A rendered flake's outputs. hosts/default.nix calls this with its table of hosts.
{ inputs, shared, test, hosts, kubernetes ? null }:
let
  inherit (inputs) nixpkgs;
  inherit (nixpkgs) lib;

  input = name: url: inputs.${name} or (throw "Add ${name} to the flake's inputs: ${url}");

  source.kubegen.packages.kubernetesSource = { version = kubernetes; src = input "kubernetes" "github:kubernetes/kubernetes/v${kubernetes}"; };
  role = host: [ ../. shared host.role ] ++ (if kubernetes == null then [ ] else [ source ]);

  # By its path, so that the input may be a flake or a plain source.
  fromInput = name: file: "${input name "github:nix-community/${name}"}/${file}";
  impermanence = host: lib.optional (host.impermanent or false) (fromInput "impermanence" "nixos.nix");
  machine = host: lib.optionals (host ? machine) [ (fromInput "disko" "module.nix") ../machine host.machine ];

  # Without `lib`, so that importing a role needs no inputs.
  nixosModules = builtins.mapAttrs (_: host: { imports = role host ++ host.modules or [ ]; }) hosts;

  # `kubegen hardware` writes this file for a machine that has a flake of its own.
  system = host: modules:
    let base = dirOf host.configuration + "/adopted-flake.nix"; in
    if builtins.pathExists base then
      (import ./adopted.nix ({ inherit inputs; } // import base)).extendModules { modules = modules ++ [{ _module.args.inputs = lib.mkDefault inputs; }]; }
    else lib.nixosSystem { inherit modules; specialArgs = { inherit inputs; }; };

  configuration = name: host: lib.nameValuePair (host.attribute or name) (system host (
    impermanence host ++ machine host ++ [
      nixosModules.${name}
      host.configuration
      {
        networking.hostName = lib.mkDefault name;
        networking.domain = lib.mkIf (host ? domain) (lib.mkDefault host.domain);
        # Stronger than the default in a hardware-configuration.nix.
        nixpkgs.hostPlatform = lib.mkOverride 900 host.system;
      }
    ]
  ));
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
