# nixpkgs' recipe for Kubernetes, on another release's source. That source holds all of its Go modules.
pkgs: { version, src }:
let
  inherit (pkgs) lib;
  of = package: package.overrideAttrs (old: {
    inherit version src;
    env = old.env // { KUBE_GIT_VERSION = "v${version}"; };
    passthru = old.passthru or { } // { isFromSource = true; };
  });

  goMod = "${src}/go.mod";
  goLine = lib.findFirst (lib.hasPrefix "go ") "go 1" (lib.optionals (lib.pathExists goMod) (lib.splitString "\n" (builtins.readFile goMod)));
  needsGo = lib.removePrefix "go " goLine;
in
lib.throwIfNot (lib.pathExists "${src}/cmd/kubelet") "kubegen.packages.kubernetesSource.src is not Kubernetes' source."
  lib.throwIf
  (lib.versionOlder pkgs.kubernetes.go.version needsGo)
  "Kubernetes ${version} needs Go ${needsGo}, and this nixpkgs has ${pkgs.kubernetes.go.version}. Name a later `nixpkgs` in the inventory."
  # Otherwise it would link to nixpkgs' own kubectl.
  (of (pkgs.kubernetes.override { kubectl = of pkgs.kubectl; }))
