# `kubegen-etcd`, for a member that the unit `settings.unit` runs.
{ config, kubegenLib }:
environment: settings:
kubegenLib.script "kubegen-etcd" {
  runtimeInputs = [ config.kubegen.packages.etcd ];
  runtimeEnv = environment;
  text = ''
    [[ ''${1-} != ctl ]] || exec etcdctl --endpoints='${settings.endpoint}' "''${@:2}"
    exec ${toString (kubegenLib.nodeWords "bootstrap" (settings // { peer_port = kubegenLib.ports.etcd-peer.port; }))} "$@"
  '';
}
