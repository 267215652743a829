{ config, kubegenLib, lib, ... }:
let
  inherit (kubegenLib)
    extraArgsOption flags json kubeconfig kubectlAnswers localAPI pair paths settingsOption unprivileged;
  cfg = config.kubegen.kube-scheduler;

  name = "kube-scheduler";
  stem = paths.scheduler;
  client = kubeconfig { inherit name stem; server = localAPI; };

  defaults = {
    authentication-kubeconfig = client;
    authorization-kubeconfig = client;
    bind-address = "127.0.0.1";
    config = json name cfg.settings;
  };
in
{
  options.kubegen.${name} = {
    enable = lib.mkEnableOption "the Kubernetes scheduler";
    settings = settingsOption "KubeSchedulerConfiguration" { percentageOfNodesToScore = 50; } {
      apiVersion = "kubescheduler.config.k8s.io/v1";
      kind = "KubeSchedulerConfiguration";
      clientConnection.kubeconfig = "${client}";
      enableProfiling = false;
      leaderElection.leaderElect = true;
    };
    extraArgs = extraArgsOption { v = 2; };
  };

  config = lib.mkIf cfg.enable {
    kubegen.programs.${name} = { inherit defaults; };

    systemd.services.${name} = lib.mkMerge [
      (unprivileged {
        description = "Kubernetes scheduler";
        gate = kubectlAnswers client [ "get" "--raw=/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication" ];
        command = [ "${config.kubegen.packages.kubernetes}/bin/${name}" ] ++ flags config.kubegen.programs.${name}.flags;
      })
      { after = [ "kube-apiserver.service" ]; }
    ];

    kubegen.keys.consumers.${name} = [ paths.ca ] ++ pair stem;
  };
}
