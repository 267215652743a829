{
  description = "One YAML inventory in; a NixOS flake, its keys and a Kubernetes cluster out";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
    # Only the tests use these two.
    impermanence = { url = "github:nix-community/impermanence"; flake = false; };
    disko = { url = "github:nix-community/disko"; flake = false; };
  };

  outputs = { nixpkgs, ... }@inputs:
    let
      inherit (nixpkgs) lib;
      linux = [ "x86_64-linux" "aarch64-linux" ];
      each = systems: make: lib.genAttrs systems (system: make nixpkgs.legacyPackages.${system});
      everywhere = each (linux ++ [ "aarch64-darwin" ]);

      # Rendered from the examples of the same names.
      examples = { ha = import ./hosts inputs; }
        // lib.mapAttrs (name: _: import ./tests/vm/${name}/hosts inputs) (builtins.readDir ./tests/vm);
    in
    {
      packages = everywhere (pkgs: { default = pkgs.callPackage ./package.nix { }; });

      nixosModules = { default = ./modules; me = ./modules/me.nix; };

      inherit (examples.ha) nixosConfigurations;

      checks = lib.genAttrs linux (system: lib.mapAttrs (_: example: example.checks.${system}.cluster) examples);

      devShells = everywhere (pkgs: {
        default = pkgs.mkShell {
          packages = with pkgs; [ age go kubernetes-helm nixos-anywhere nixpkgs-fmt openssl opentofu python3 shellcheck ];
        };
      });

      formatter = everywhere (pkgs: pkgs.nixpkgs-fmt);
    };
}
