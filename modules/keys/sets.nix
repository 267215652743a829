# Whole sets of keys: a switch delivers one that is encrypted to this host, and none may be older than the last.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants nodeCommand nullableOption script;
  cfg = config.kubegen.keys;

  isSealed = cfg.sealed != null && builtins.pathExists cfg.sealed;
  marks = constants.epochDir;
  places = { inherit marks; key_dir = cfg.dir; };
  epoch = nodeCommand "kubegen-epoch" { command = "epoch"; settings = places; };

  install = script "kubegen-keys-install" {
    text = ./install.sh;
    runtimeInputs = with pkgs; [ epoch findutils gnugrep gnutar util-linux ];
  };
  unseal = nodeCommand "kubegen-keys-unseal" {
    command = "unseal";
    settings = places // (if cfg.archive != null then { source = cfg.archive; identities = null; } else { source = "${cfg.sealed}"; inherit (cfg) identities; });
    tools = [ install pkgs.age ];
  };
in
{
  options.kubegen.keys = {
    sealed = nullableOption types.path (lib.literalExpression "./keys.age")
      "This node's keys as `kubegen render` encrypts them. Until that file exists, nothing is delivered.";
    archive = nullableOption types.str "/run/secrets/kubegen"
      "In place of `sealed`: where another tool, such as sops-nix, puts the archive from `kubegen keys export NODE --tar FILE`.";
    identities = mkOption {
      type = types.listOf types.str;
      default = map (key: toString key.path) (lib.filter (key: lib.elem key.type [ "ed25519" "rsa" ]) config.services.openssh.hostKeys);
      defaultText = lib.literalMD "its ed25519 and RSA host keys for SSH";
      example = [ "/persist/etc/ssh/ssh_host_ed25519_key" ];
      description = "The private keys on the host that may decrypt `sealed`.";
    };
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    {
      environment.systemPackages = [ epoch ];
      kubegen.persistence.directories.${marks}.mode = "0700";

      # However the files got here, nothing starts on a set that would bring a retired CA back.
      systemd.services = lib.mapAttrs
        (_: _: { serviceConfig.ExecCondition = [ "+${lib.getExe epoch} accept" ]; unitConfig.RequiresMountsFor = [ marks ]; })
        cfg.consumers;
    }

    (lib.mkIf (isSealed || cfg.archive != null) {
      systemd.services.kubegen-keys-unseal = {
        description = "Install the keys that came with this system";
        after = [ "sops-install-secrets.service" "agenix-install-secrets.service" ];
        wantedBy = [ "kubernetes.target" ];
        before = map (unit: "${unit}.service") (lib.attrNames cfg.consumers);
        stopIfChanged = false;
        unitConfig.RequiresMountsFor = map (path: ''"${path}"'') ([ cfg.dir marks ] ++ cfg.identities);
        serviceConfig = {
          Type = "oneshot";
          RemainAfterExit = true;
          ExecStart = lib.getExe unseal;
        };
      };
    })
  ]);
}
