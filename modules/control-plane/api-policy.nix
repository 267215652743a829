# The API server's audit and admission flags, which k3s shares.
{ config, kubegenLib, lib }:
let
  inherit (kubegenLib) commas flagValues json;
  inherit (config.kubegen.kube-apiserver) admission auditPolicy extraArgs;

  # Naming more plug-ins must not turn NodeRestriction off in passing.
  plugins = lib.subtractLists admission.disable [ "NodeRestriction" ] ++ admission.enable
    ++ lib.remove "" (flagValues (extraArgs.enable-admission-plugins or [ ]));
in
# All of the API server's flags: these, then `defaults`, then the user's.
defaults:
{
  audit-log-maxage = 30;
  audit-log-maxbackup = 10;
  audit-log-maxsize = 100;
  audit-policy-file = json "audit-policy" ({ apiVersion = "audit.k8s.io/v1"; kind = "Policy"; } // auditPolicy);
  disable-admission-plugins = if admission.disable == [ ] then null else commas admission.disable;
} // lib.optionalAttrs (admission.settings != { }) {
  admission-control-config-file = json "admission" {
    apiVersion = "apiserver.config.k8s.io/v1";
    kind = "AdmissionConfiguration";
    plugins = lib.mapAttrsToList (name: configuration: { inherit name configuration; }) admission.settings;
  };
} // defaults // extraArgs // {
  enable-admission-plugins = commas (lib.unique plugins);
}
