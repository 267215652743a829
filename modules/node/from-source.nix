# nixpkgs' recipe for Kubernetes, on another release's source. That source holds all of its Go modules.
pkgs: { version, src }:
let
  inherit (pkgs) lib;
  of = package: package.overrideAttrs (old: {
    inherit version src;
    env = old.env // { KUBE_GIT_VERSION = "v${version}"; };
  });
in
lib.throwIfNot (lib.pathExists "${src}/cmd/kubelet") "kubegen.packages.kubernetesSource.src is not Kubernetes' source."
  # Otherwise it would link to nixpkgs' own kubectl.
  (of (pkgs.kubernetes.override { kubectl = of pkgs.kubectl; }))
