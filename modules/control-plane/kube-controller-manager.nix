{ config, kubegenLib, lib, ... }:
let
  inherit (kubegenLib)
    credential extraArgsOption flags kubeconfig kubectlAnswers localAPI pair paths unprivileged;
  inherit (config.kubegen) cluster packages;
  cfg = config.kubegen.kube-controller-manager;

  name = "kube-controller-manager";
  stem = paths.controller-manager;
  key = credential name;
  # Its own node's API server: it must never be newer than the one that it talks to.
  client = kubeconfig { inherit name stem; server = localAPI; };

  defaults = {
    # The lock's ranges are the only allocation; kubegen-apply writes them to the Nodes.
    allocate-node-cidrs = false;
    authentication-kubeconfig = client;
    authorization-kubeconfig = client;
    bind-address = "127.0.0.1";
    cluster-name = cluster.name;
    controllers = "*,bootstrapsigner,tokencleaner";
    flex-volume-plugin-dir = "/run/${name}/volumeplugins";
    kubeconfig = client;
    leader-elect = true;
    profiling = false;
    root-ca-file = key paths.ca;
    service-account-private-key-file = key paths.service-account-key;
    use-service-account-credentials = true;
  };
in
{
  options.kubegen.${name} = {
    enable = lib.mkEnableOption "the Kubernetes controller manager";
    extraArgs = extraArgsOption { terminated-pod-gc-threshold = 1000; };
  };

  config = lib.mkIf cfg.enable {
    kubegen.programs.${name} = { inherit defaults; };

    systemd.services.${name} = lib.mkMerge [
      (unprivileged {
        description = "Kubernetes controller manager";
        gate = kubectlAnswers client [ "get" "--raw=/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication" ];
        command = [ "${packages.kubernetes}/bin/${name}" ] ++ flags config.kubegen.programs.${name}.flags;
      })
      { after = [ "kube-apiserver.service" ]; serviceConfig.RuntimeDirectory = name; }
    ];

    kubegen.keys.consumers.${name} = [ paths.ca paths.service-account-key ] ++ pair stem;
  };
}
