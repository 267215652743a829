# The kubelet's periods of graceful shutdown, as far as these settings of the user's leave room for ours.
{ config, kubegenLib, lib }: settings:
let
  inherit (kubegenLib) flagItems seconds;

  byFlag = flagItems config.kubegen.kubelet.extraArgs "feature-gates";
  gate = name: otherwise:
    if lib.any (lib.hasPrefix "${name}=") byFlag then lib.elem "${name}=true" byFlag
    else lib.defaultTo otherwise settings.featureGates.${name} or config.kubegen.featureGates.${name} or null;
  isOff = !gate "GracefulNodeShutdown" (gate "AllBeta" true)
    || lib.defaultTo [ ] settings.shutdownGracePeriodByPodPriority or null != [ ];

  critical = seconds (lib.defaultTo "0s" settings.shutdownGracePeriodCriticalPods or null);
  whole = settings.shutdownGracePeriod or "${toString (if critical > 30 then builtins.ceil critical + 20 else 30)}s";
in
lib.optionalAttrs (!isOff && whole != null) {
  shutdownGracePeriod = whole;
  shutdownGracePeriodCriticalPods = "${toString (if seconds whole < 10 then builtins.floor (seconds whole / 3) else 10)}s";
}
