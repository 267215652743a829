{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) checkSchedule constants escapeSpecifiers etcdctlEnvironment keyFile nodeCommand sandbox;
  inherit (config.kubegen) etcd node packages;
  inherit (config.services.etcd) dataDir;
  cfg = etcd.snapshots;

  command = nodeCommand "kubegen-snapshot" {
    command = "snapshot";
    settings = {
      inherit (node) name;
      inherit (cfg) keep;
      peer_urls = config.services.etcd.initialAdvertisePeerUrls;
      data_dir = dataDir;
      folder = cfg.dir;
    };
    tools = [ packages.etcd ];
    environment = etcdctlEnvironment keyFile;
  };
  quoted = path: ''"${escapeSpecifiers path}"'';
in
{
  options.kubegen.etcd.snapshots = {
    enable = mkOption {
      type = types.bool;
      default = true;
      description = "Whether this member takes snapshots on a schedule.";
    };
    schedule = mkOption {
      type = types.str;
      default = "00/6:00";
      example = "hourly";
      description = "When, as a systemd calendar expression.";
    };
    keep = mkOption {
      type = types.ints.positive;
      default = 12;
      example = 48;
      description = "How many snapshots this member keeps.";
    };
    dir = mkOption {
      type = types.str;
      default = constants.defaults.snapshotDir;
      example = "/srv/snapshots";
      description = "The folder for this member's snapshots.";
    };
  };

  config = lib.mkIf etcd.enable {
    environment.systemPackages = [ command ];
    kubegen.operations.facts.SNAPSHOT_DIR = cfg.dir;
    system.preSwitchChecks.kubegen-snapshots = lib.mkIf cfg.enable (checkSchedule cfg.schedule);
    systemd.tmpfiles.rules = [ "d ${quoted cfg.dir} 0700 root root" ];
    kubegen.persistence.directories.${cfg.dir} = { mode = "0700"; };

    systemd.services.kubegen-snapshot = lib.mkMerge [
      sandbox
      {
        description = "Take and verify a snapshot of etcd";
        after = [ "etcd.service" ];
        restartIfChanged = false;
        unitConfig = {
          RequiresMountsFor = [ (quoted cfg.dir) ];
          ConditionPathIsDirectory = escapeSpecifiers "${dataDir}/member/wal";
        };
        serviceConfig = {
          Type = "oneshot";
          ExecStart = "${lib.getExe command} save";
          ProtectHome = lib.mkForce "read-only";
          ReadWritePaths = [ (quoted cfg.dir) ];
          TimeoutStartSec = "30min";
        };
      }
    ];

    systemd.timers.kubegen-snapshot = lib.mkIf cfg.enable {
      wantedBy = [ "timers.target" ];
      timerConfig.OnCalendar = cfg.schedule;
    };
  };
}
