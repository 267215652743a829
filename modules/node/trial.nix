# A system that kubegen has rebooted the machine into is still on trial: unless it is confirmed, the machine goes back.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib.constants) trialDir;

  # Active from every boot on. A unit with a condition would be started by the next switch, which no plan would name.
  step = name: unit: unit // {
    restartIfChanged = false;
    serviceConfig = { Type = "oneshot"; RemainAfterExit = true; };
    script = "[[ ! -e ${trialDir}/old ]] || exec ${pkgs.runtimeShell} ${trialDir}/trial.sh ${name}";
  };
in
{
  config = lib.mkIf config.kubegen.enable {
    systemd.services.kubegen-trial-resume = step "resume" {
      description = "Go on with the trial of a new system";
      # Early, so that it also runs if a file system is missing.
      wantedBy = [ "sysinit.target" ];
      unitConfig.DefaultDependencies = false;
    };

    systemd.services.kubegen-trial-commit = step "commit" {
      description = "Make a new system the boot default before it changes the cluster's data for good";
      wantedBy = [ "multi-user.target" ];
      before = map (unit: "${unit}.service") (lib.attrNames config.kubegen.keys.consumers);
    };
  };
}
