# `kubegen-scratch`, with which a restore converts another tool's snapshot before it touches the cluster.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) flags keyFile nodeCommand paths;
  inherit (config.kubegen) packages;

  # What decides which objects an API server serves, and which of their fields it keeps.
  shared = lib.intersectAttrs
    (lib.genAttrs [ "allow-privileged" "feature-gates" "runtime-config" "service-cluster-ip-range" "service-node-port-range" ] lib.id)
    config.kubegen.programs.kube-apiserver.flags;
in
{
  config = lib.mkIf config.kubegen.kube-apiserver.enable {
    environment.systemPackages = [
      (nodeCommand "kubegen-scratch" {
        command = "scratch";
        settings = { flags = flags shared; signing_key = keyFile paths.service-account-key; };
        tools = [ packages.etcd packages.kubernetes config.systemd.package pkgs.util-linux ];
      })
    ];
  };
}
