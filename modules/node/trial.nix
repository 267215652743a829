# A system that kubegen has rebooted the machine into is still on trial: unless it is confirmed, the machine goes back.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib.constants) trialDir;
in
{
  config = lib.mkIf config.kubegen.enable {
    systemd.services.kubegen-trial-resume = {
      description = "Go on with the trial of a new system";
      wantedBy = [ "multi-user.target" ];
      restartIfChanged = false;
      unitConfig.ConditionPathExists = "${trialDir}/old";
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = "${pkgs.runtimeShell} ${trialDir}/trial.sh resume";
      };
    };
  };
}
