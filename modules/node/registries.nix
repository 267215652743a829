# Mirrors, CAs and credentials for image pulls. Credentials must stay out of the Nix store, so the runtime's
# files are written on the host, under /run.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) amongKeys nodeWords nullableOption secretFile;
  inherit (config.kubegen) containerd k3s kubelet registries;

  folder = "/run/kubegen-registries";
  named = lib.catAttrs "credentialsFile" (lib.attrValues registries);
  decrypted = amongKeys named;
  credentialFiles = lib.subtractLists ([ null ] ++ decrypted) named;
  withFiles = _: registry: registry // {
    ca = lib.mapNullable (pkgs.writeText "registry-ca.pem") registry.ca;
    credentialsFile = lib.mapNullable secretFile registry.credentialsFile;
  };
  command = toString (nodeWords "registries" { inherit folder; registries = lib.mapAttrs withFiles registries; });
in
{
  options.kubegen.registries = mkOption {
    type = types.attrsOf (types.submodule {
      options.mirrors = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "https://mirror.example.org" ];
        description = "URLs to try before the registry itself.";
      };
      options.ca = nullableOption types.str (lib.literalExpression "builtins.readFile ./registry-ca.pem")
        "The CA of the registry and its mirrors, as PEM text.";
      options.credentialsFile = nullableOption types.str "/run/secrets/registry"
        "A file that holds `user:password`: on the host, or if relative, among its keys.";
    });
    default = { };
    example = { "docker.io".mirrors = [ "https://mirror.example.org" ]; };
    description = "Settings for image pulls, by the registry's host. The mirrors of `*` serve every registry that has neither mirrors nor a login of its own.";
  };

  config = lib.mkIf (registries != { } && (containerd.enable || k3s.enable)) {
    systemd.services = {
      kubegen-registries = {
        description = "Write the container runtime's registry settings";
        wantedBy = [ "kubernetes.target" ];
        before = [ "containerd.service" "k3s.service" "kubelet.service" ];
        unitConfig.RequiresMountsFor = map (file: ''"${file}"'') credentialFiles;
        serviceConfig = {
          Type = "oneshot";
          ExecStart = command;
          UMask = "0077";
        };
      };
      # The kubelet hands containerd what it finds in ~/.docker/config.json.
      kubelet = lib.mkIf kubelet.enable { environment.HOME = folder; wants = [ "kubegen-registries.service" ]; };
      # k3s reads its file only when it starts.
      k3s = lib.mkIf k3s.enable { restartTriggers = [ command ]; wants = [ "kubegen-registries.service" ]; };
    };

    kubegen.operations.effects.logins = lib.mkIf (lib.any (file: file != null) named)
      "gives a registry's login to no mirror, and passes over the mirrors of * for that registry";
    kubegen.keys = lib.mkIf (decrypted != [ ]) { consumers.kubegen-registries = decrypted; secrets = decrypted; };

    systemd.paths.kubegen-registries = lib.mkIf (credentialFiles != [ ]) {
      wantedBy = [ "kubernetes.target" ];
      pathConfig.PathChanged = credentialFiles;
    };

    kubegen.containerd.settings.plugins."io.containerd.grpc.v1.cri".registry.config_path = "${folder}/hosts";
    kubegen.k3s.settings.private-registry = "${folder}/k3s.json";
  };
}
