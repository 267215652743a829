# Makes each program read its own flags and settings while the host is built.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) credentialName flags json;
  inherit (config) kubegen;
  inherit (kubegen) packages programs;

  # `instead` keeps a program from doing anything once it has read them: nothing of the cluster is there to talk to.
  check = name: { package ? packages.kubernetes, instead ? { }, environment ? { }, ready ? "", keys ? [ ] }:
    let
      arguments = map (lib.replaceStrings [ "/run/credentials/${name}.service/" ] [ "" ])
        (flags (lib.optionalAttrs (name != "etcd") programs.${name}.flags // instead));
      command = lib.mapAttrsToList (key: value: "${key}=${value}") environment ++ [ "${package}/bin/${name}" ] ++ arguments;
    in
    lib.optional kubegen.${name}.enable (pkgs.runCommand "${name}-reads-its-settings"
      {
        nativeBuildInputs = lib.optionals (keys != [ ]) [ packages.etcd pkgs.openssl ];
        env = { PROGRAM = name; READY = ready; KEYS = toString (map credentialName keys); };
      } ''
      set -- ${lib.escapeShellArgs command}
      ${builtins.readFile ./check.sh}
    '');

  nowhere = json "nowhere-kubeconfig" {
    clusters = [{ name = "none"; cluster.server = "https://127.0.0.1:1"; }];
    contexts = [{ name = "none"; context.cluster = "none"; }];
    current-context = "none";
  };
  settings = name: changes: json name (lib.recursiveUpdate programs.${name}.settings changes);
in
{
  options.kubegen.checks.enable = lib.mkOption {
    type = lib.types.bool;
    default = pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform;
    defaultText = lib.literalMD "unless the host is cross-compiled";
    description = "Whether each program reads its flags and settings while the host is built.";
  };

  config.system.checks = lib.mkIf kubegen.checks.enable (lib.concatLists (lib.mapAttrsToList check {
    etcd = {
      package = packages.etcd;
      environment = lib.mapAttrs (_: value: lib.replaceStrings [ "%%" ] [ "%" ] (toString value))
        (lib.filterAttrs (name: value: lib.hasPrefix "ETCD_" name && value != null) config.systemd.services.etcd.environment)
      // { ETCD_DATA_DIR = "data"; ETCD_PEER_CERT_FILE = "/absent"; };
    };
    kube-apiserver = {
      instead = { audit-log-path = "-"; bind-address = "127.0.0.1"; etcd-servers = "unix://etcd:1"; }
        // lib.genAttrs
        [ "encryption-provider-config" "encryption-provider-config-automatic-reload" "etcd-cafile" "etcd-certfile" "etcd-keyfile" "etcd-servers-overrides" ]
        (_: null);
      keys = kubegen.keys.consumers.kube-apiserver;
      ready = "validating admission controller";
    };
    kube-controller-manager.instead.kubeconfig = "/absent";
    kube-scheduler.instead = {
      authentication-kubeconfig = null;
      authorization-kubeconfig = null;
      config = settings "kube-scheduler" { clientConnection.kubeconfig = "${nowhere}"; };
      secure-port = 0;
      write-config-to = "/dev/null";
    };
    kubelet = {
      inherit (kubegen.kubelet) package;
      # The builder's cgroups say nothing of the node's.
      instead = {
        cert-dir = ".";
        client-ca-file = "/absent";
        config = settings "kubelet" { failCgroupV1 = false; singleProcessOOMKill = null; };
        fail-cgroupv1 = null;
      };
    };
    kube-proxy.instead.write-config-to = "/dev/null";
  }));
}
