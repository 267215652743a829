# The API server's audit and admission flags, which k3s shares.
{ config, kubegenLib, lib }:
let
  inherit (kubegenLib) commas flagItems json;
  inherit (config.kubegen.kube-apiserver) admission auditPolicy extraArgs;
  inherit (config.kubegen.programs.kube-apiserver) defaults;

  isGiven = flag: extraArgs.${flag} or null != null;
  listing = items: if items == [ ] then null else commas (lib.unique items);

  # The server stops when a plug-in is both on and off, or lacks its settings. So ours give way.
  disabled = admission.disable ++ flagItems extraArgs "disable-admission-plugins";
  settings = lib.filterAttrs (_: each: each != null) (admission.defaults // admission.settings);
  hasSettings = plugin: admission.defaults.${plugin} == null || settings ? ${plugin} && !extraArgs ? admission-control-config-file;
  ours = lib.subtractLists disabled ([ "NodeRestriction" ] ++ lib.filter hasSettings (lib.attrNames admission.defaults));
  # Naming more plug-ins must not turn ours off in passing.
  enabled = ours ++ admission.enable ++ flagItems extraArgs "enable-admission-plugins";
in
# The server's flags but for its feature gates: these, then kubegen's others, then the user's.
{
  audit-log-maxage = 30;
  audit-log-maxbackup = 10;
  audit-log-maxsize = 100;
  audit-policy-file = json "audit-policy" ({ apiVersion = "audit.k8s.io/v1"; kind = "Policy"; } // auditPolicy);
} // lib.optionalAttrs (settings != { }) {
  admission-control-config-file = json "admission" {
    apiVersion = "apiserver.config.k8s.io/v1";
    kind = "AdmissionConfiguration";
    plugins = lib.mapAttrsToList (name: configuration: { inherit name configuration; }) settings;
  };
} // defaults // lib.optionalAttrs (isGiven "authorization-config") {
  authorization-mode = null;
} // lib.optionalAttrs (isGiven "authentication-config" || defaults.authentication-config or null != null)
  (lib.mapAttrs (_: _: null) (lib.filterAttrs (flag: _: lib.hasPrefix "oidc-" flag) defaults))
// extraArgs // lib.optionalAttrs (!isGiven "admission-control") {
  disable-admission-plugins = listing disabled;
  enable-admission-plugins = listing enabled;
}
