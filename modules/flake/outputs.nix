# A rendered flake's outputs. hosts/default.nix calls this with its table of hosts.
{ inputs, shared, state, test, hosts, kubernetes ? null }:
let
  inherit (inputs) nixpkgs;
  inherit (nixpkgs) lib;

  input = name: url: inputs.${name} or (throw "Add ${name} to the flake's inputs: ${url}");

  source.kubegen.packages.kubernetesSource = { version = kubernetes; src = input "kubernetes" "github:kubernetes/kubernetes/v${kubernetes}"; };
  # kubegen remembers an evaluation for as long as what it has read stays the same. It asks Nix to show these.
  read = name: what: builtins.traceVerbose "kubegen: ${name} reads ${what}";

  # Every host has these options, but on a worker no module of ours looks at them.
  lazily = name:
    let inherit (read name "the state" (import state)) kubegen; in {
      _file = state;
      kubegen.cluster = { inherit (kubegen.cluster) nodes serial; };
      kubegen.manifests = builtins.mapAttrs (key: none: kubegen.manifests.${key} or none) { objects = { }; charts = { }; hostFiles = { }; };
      kubegen.load-balancer.hostPorts = kubegen.load-balancer.hostPorts or { };
    };
  role = name: [ ../. shared (lazily name) hosts.${name}.role ] ++ (if kubernetes == null then [ ] else [ source ]);

  # By its path, so that the input may be a flake or a plain source.
  fromInput = name: file: "${input name "github:nix-community/${name}"}/${file}";
  impermanence = host: lib.optional (host.impermanent or false) (fromInput "impermanence" "nixos.nix");
  machine = host: lib.optionals (host ? machine) [ (fromInput "disko" "module.nix") ../machine host.machine ];

  # Without `lib`, so that importing a role needs no inputs.
  nixosModules = builtins.mapAttrs (name: host: { imports = role name ++ host.modules or [ ]; }) hosts;

  # `kubegen hardware` writes this file for a machine that has a flake of its own.
  system = name: modules:
    let
      base = dirOf hosts.${name}.configuration + "/adopted-flake.nix";
      watched = builtins.mapAttrs (input: value: if input == "self" then read name "the flake" value else value) inputs;
    in
    if builtins.pathExists base then
      (import ./adopted.nix ({ inputs = watched; } // import base)).extendModules { modules = modules ++ [{ _module.args.inputs = lib.mkDefault watched; }]; }
    else lib.nixosSystem { inherit modules; specialArgs.inputs = watched; };

  configuration = name: host: lib.nameValuePair (host.attribute or name) (system name (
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
      modulesOf = name: role name ++ impermanence hosts.${name};
    };
  });
}
