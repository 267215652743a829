# Mirrors, CAs and credentials for image pulls. Credentials must stay out of the Nix store, so the runtime's
# files are written on the host, under /run.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../../lib.nix { inherit config lib pkgs utils; }) json option;
  inherit (config.kubegen) containerd k3s kubelet registries;

  folder = "/run/kubegen-registries";
  credentialFiles = lib.remove null (lib.catAttrs "credentialsFile" (lib.attrValues registries));
  withCAFile = _: registry: registry // { ca = lib.mapNullable (pkgs.writeText "registry-ca.pem") registry.ca; };
  description = json "registries" (lib.mapAttrs withCAFile registries);
in
{
  options.kubegen.registries = option
    (types.attrsOf (types.submodule {
      options.mirrors = option (types.listOf types.str) [ ] "URLs to try before the registry itself.";
      options.ca = option (types.nullOr types.str) null "The CA of the registry and its mirrors, as PEM text.";
      options.credentialsFile = option (types.nullOr types.str) null "A file on the host that holds `user:password`.";
    }))
    { }
    "Settings for image pulls, by the registry's host.";

  config = lib.mkIf (registries != { } && (containerd.enable || k3s.enable)) {
    systemd.services = {
      kubegen-registries = {
        description = "Write the container runtime's registry settings";
        wantedBy = [ "kubernetes.target" ];
        before = [ "containerd.service" "k3s.service" ];
        unitConfig.RequiresMountsFor = map (file: ''"${file}"'') credentialFiles;
        serviceConfig = {
          Type = "oneshot";
          ExecStart = "${pkgs.python3}/bin/python3 ${./write.py} ${description} ${folder}";
          UMask = "0077";
        };
      };
      # The kubelet hands containerd what it finds in ~/.docker/config.json.
      kubelet = lib.mkIf kubelet.enable { environment.HOME = folder; };
      # k3s reads its file only when it starts.
      k3s = lib.mkIf k3s.enable { restartTriggers = [ description ]; };
    };

    systemd.paths.kubegen-registries = lib.mkIf (credentialFiles != [ ]) {
      wantedBy = [ "kubernetes.target" ];
      pathConfig.PathChanged = credentialFiles;
    };

    kubegen.containerd.settings.plugins."io.containerd.grpc.v1.cri".registry.config_path = "${folder}/hosts";
    kubegen.k3s.settings.private-registry = "${folder}/k3s.json";
  };
}
