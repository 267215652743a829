# A host warns of expiry by itself, since the operator may not run kubegen for a year.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants hostPort nodeCommand ports sandbox;
  inherit (config) kubegen;
  inherit (config.services) k3s;
  cfg = kubegen.expiry;

  serves = {
    etcd-client = kubegen.etcd.enable;
    etcd-peer = kubegen.etcd.enable;
    api = kubegen.kube-apiserver.enable || (k3s.enable && k3s.role == "server");
    kubelet = kubegen.kubelet.enable || k3s.enable;
  };
  address = lib.head (kubegen.node.addresses ++ kubegen.etcd.addresses ++ [ "127.0.0.1" ]);

  command = nodeCommand "kubegen-certificates" {
    command = "certificates";
    settings = {
      inherit (cfg) days;
      key_dir = kubegen.keys.dir;
      servers = lib.mapAttrs (name: _: hostPort address (lib.head (kubegen.sockets.${name} or [ ports.${name} ])).port)
        (lib.filterAttrs (_: lib.id) serves);
    };
    tools = [ pkgs.openssl ];
  };
in
{
  options.kubegen.expiry = {
    enable = mkOption {
      type = types.bool;
      default = kubegen.enable;
      defaultText = lib.literalExpression "config.kubegen.enable";
      description = "Whether kubegen-expiry.service checks the certificates daily. It fails while one is about to expire.";
    };
    days = mkOption {
      type = types.ints.positive;
      default = constants.defaults.expiryDays;
      example = 60;
      description = "How many days before expiry to warn, but only in the last third of a certificate's life.";
    };
  };

  config = lib.mkMerge [
    (lib.mkIf kubegen.enable { environment.systemPackages = [ command ]; })

    (lib.mkIf cfg.enable {
      systemd.services.kubegen-expiry = lib.mkMerge [
        sandbox
        {
          description = "Warn of certificates that are about to expire";
          serviceConfig = {
            Type = "oneshot";
            ExecStart = "${lib.getExe command} check";
            ProtectHome = lib.mkForce "read-only";
            SyslogLevel = "warning";
          };
        }
      ];

      systemd.timers.kubegen-expiry = {
        wantedBy = [ "timers.target" ];
        timerConfig = { OnCalendar = "daily"; RandomizedDelaySec = "1h"; };
      };
    })
  ];
}
