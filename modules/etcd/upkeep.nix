# How large etcd may grow, and what makes it small again.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) types;
  inherit (kubegenLib) checkSchedule constants escapeSpecifiers etcdctlEnvironment given keyFile nodeCommand nullableOption sandbox;
  inherit (config.kubegen) etcd packages programs;

  quota = toString (given programs.etcd [ "--quota-backend-bytes" ]);
  lock = "/run/kubegen-operation.lock";
  isScheduled = etcd.enable && etcd.defragment != null;

  command = nodeCommand "kubegen-defragment" {
    command = "defragment";
    settings = {
      inherit (config.kubegen.node) name;
      quota = if quota == "" then constants.etcd.quota else lib.toInt quota;
      tight_percent = constants.etcd.tightPercent;
      disarm_percent = constants.etcd.disarmPercent;
    };
    tools = [ packages.etcd ];
    environment = etcdctlEnvironment keyFile;
  };
in
{
  options.kubegen.etcd = {
    quota = nullableOption types.ints.positive (lib.literalExpression "4 * 1024 * 1024 * 1024")
      "The size of a member's file, in bytes, at which etcd stops all writes. 2 GiB when null.";
    defragment = nullableOption types.str "weekly"
      "When to defragment, as a systemd calendar expression. Give every member the same.";
  };

  config = lib.mkMerge [
    (lib.mkIf (etcd.quota != null) { kubegen.programs.etcd.defaults.quota-backend-bytes = etcd.quota; })
    (lib.mkIf (programs.etcd.enable && quota != "") { kubegen.operations.facts.ETCD_QUOTA = quota; })

    (lib.mkIf isScheduled {
      system.preSwitchChecks.kubegen-defragment = checkSchedule etcd.defragment;

      systemd.services.kubegen-defragment = lib.mkMerge [
        sandbox
        {
          description = "Defragment etcd's members, where that frees enough";
          after = [ "etcd.service" ];
          restartIfChanged = false;
          unitConfig.ConditionPathIsDirectory = escapeSpecifiers "${config.services.etcd.dataDir}/member/wal";
          serviceConfig = {
            Type = "oneshot";
            ExecStartPre = "+${pkgs.coreutils}/bin/touch ${lock}";
            ExecStart = lib.getExe command;
            ReadWritePaths = [ "-${lock}" ];
            UMask = "0077";
            TimeoutStartSec = "3h";
          };
        }
      ];

      systemd.timers.kubegen-defragment = {
        wantedBy = [ "timers.target" ];
        timerConfig.OnCalendar = etcd.defragment;
      };
    })
  ];
}
