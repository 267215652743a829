# Kubelets get and rotate their own certificates. kubegen-apply approves what matches the node table, and the
# controller manager signs it: the one feature for which the control planes hold the CA's key.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) clusterRoleBinding constants credential group kubeconfig paths;
  inherit (config) kubegen;
  cfg = kubegen.kubelet-bootstrap;

  token = "/run/kubegen-token/token";
  bootstrapKubeconfig = kubeconfig {
    name = "bootstrap";
    server = kubegen.node.apiServer;
    locate = credential "kubelet";
    user.tokenFile = token;
  };
in
{
  options.kubegen.kubelet-bootstrap = {
    enable = lib.mkEnableOption "kubelets that ask the cluster for their certificates";
    days = mkOption {
      type = types.ints.positive;
      default = constants.defaults.leafDays;
      example = 30;
      description = "How many days the kubelets' certificates last.";
    };
  };

  config = lib.mkIf cfg.enable (lib.mkMerge [
    (lib.mkIf kubegen.kubelet.enable {
      kubegen.kubelet = {
        settings = { rotateCertificates = true; serverTLSBootstrap = true; tlsCertFile = null; tlsPrivateKeyFile = null; };
        # The kubelet writes this kubeconfig anew at each start, so that it follows a change of the server.
        extraArgs = { bootstrap-kubeconfig = "${bootstrapKubeconfig}"; kubeconfig = "/run/kubelet/kubeconfig"; };
      };
      kubegen.keys.consumers = { kubelet = lib.mkForce [ paths.ca ]; kubegen-token = [ paths.bootstrap-token ]; };

      systemd.services.kubelet = {
        wants = [ "kubegen-token.service" ];
        after = [ "kubegen-token.service" ];
        serviceConfig.RuntimeDirectory = "kubelet";
      };

      # Not a credential of the kubelet's own, or each new token would restart it.
      systemd.services.kubegen-token = lib.mkMerge [
        kubegenLib.keepsCredentials
        {
          description = "Give the kubelet its bootstrap token";
          wantedBy = [ "kubernetes.target" ];
          serviceConfig = {
            Type = "oneshot";
            RemainAfterExit = true;
            ExecStart = "${pkgs.coreutils}/bin/install -m 600 ${credential "kubegen-token" paths.bootstrap-token} ${token}";
            RuntimeDirectory = baseNameOf (dirOf token);
            RuntimeDirectoryMode = "0700";
            RuntimeDirectoryPreserve = true;
          };
        }
      ];
    })

    { kubegen.kube-apiserver.extraArgs.enable-bootstrap-token-auth = lib.mkDefault true; }

    (lib.mkIf kubegen.kube-controller-manager.enable {
      kubegen.kube-controller-manager.extraArgs = {
        cluster-signing-cert-file = credential "kube-controller-manager" paths.signer;
        cluster-signing-key-file = credential "kube-controller-manager" paths.signer-key;
        cluster-signing-duration = lib.mkDefault "${toString (cfg.days * 24)}h";
      };
      kubegen.keys.consumers.kube-controller-manager = [ paths.signer paths.signer-key ];
    })

    (lib.mkIf kubegen.manifests.enable {
      kubegen.keys.consumers.kubegen-apply = [ paths.bootstrap-tokens ];
      kubegen.manifests = {
        approveKubelets = true;
        hostFiles.kubegen-tokens = credential "kubegen-apply" paths.bootstrap-tokens;
        objects.kubegen-bootstrap =
          [ (clusterRoleBinding "kubegen:bootstrappers" "system:node-bootstrapper" [ (group "system:bootstrappers") ]) ];
      };
    })
  ]);
}
