# Sends each scheduled snapshot off the cluster, encrypted to keys that no node has.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) amongKeys nodeCommand nullableOption sandbox secretFile;
  inherit (config.kubegen) cluster etcd node;
  cfg = etcd.snapshots.upload;

  name = "kubegen-upload";
  state = "/var/lib/${name}";
  recipients = pkgs.writeText "snapshot-recipients" (lib.concatLines cfg.recipients);

  command = nodeCommand "kubegen-upload" {
    command = "upload";
    settings = {
      inherit recipients state;
      inherit (cfg) keep to;
      inherit (node) name;
      cluster = cluster.name;
      config_file = secretFile cfg.configFile;
      snapshots = etcd.snapshots.dir;
    };
    tools = [ pkgs.age pkgs.rclone ];
    # The proxy is here and not in the unit, since kubegen also runs this over SSH.
    environment = config.networking.proxy.envVars;
  };
in
{
  options.kubegen.etcd.snapshots.upload = {
    to = nullableOption (types.strMatching "[^:,]+:.*") "backups:prod/etcd"
      "An rclone remote and a folder on it, as `remote:folder`. Nothing is uploaded when null.";
    configFile = mkOption {
      type = types.str;
      example = "/run/secrets/rclone.conf";
      description = "rclone's configuration on the host, owned by root. A string, since a Nix path would copy it to the store.";
    };
    recipients = mkOption {
      type = types.nonEmptyListOf types.str;
      example = [ "age1…" ];
      description = "The age or SSH public keys that can decrypt the uploads.";
    };
    keep = mkOption {
      type = types.either types.ints.positive (types.enum [ "all" ]);
      default = 60;
      example = "all";
      description = "How many of this member's uploads to keep.";
    };
  };

  config = lib.mkIf (etcd.enable && cfg.to != null) {
    environment.systemPackages = [ command ];
    kubegen.keys.secrets = amongKeys [ cfg.configFile ];
    kubegen.operations.facts.UPLOAD_TO = cfg.to;
    kubegen.persistence.directories.${state}.mode = "0700";

    system.checks = lib.optional config.kubegen.checks.enable
      (pkgs.runCommand "age-reads-the-recipients" { } "${pkgs.age}/bin/age --recipients-file=${recipients} --output=$out </dev/null");

    systemd.services.kubegen-snapshot.onSuccess = [ "${name}.service" ];
    systemd.services.${name} = lib.mkMerge [
      sandbox
      {
        description = "Encrypt and upload the newest snapshot of etcd";
        wants = [ kubegenLib.addressesUnit ];
        after = [ kubegenLib.addressesUnit ];
        restartIfChanged = false;
        serviceConfig = {
          Type = "oneshot";
          ExecStart = "${lib.getExe command} send";
          Environment = "HOME=/tmp"; # for rclone's cache
          ProtectHome = lib.mkForce "read-only";
          StateDirectory = name;
          StateDirectoryMode = "0700";
          TimeoutStartSec = "1h";
        };
      }
    ];
  };
}
