# Each node reaches the control planes through a balancer on its own loopback address, so high availability
# needs no shared address. It is a unit of its own, and leaves `services.haproxy` to the user.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) hostPort ports unprivileged;
  inherit (config.kubegen) cluster kube-proxy kubelet;
  cfg = config.kubegen.api-balancer;

  # TLS passes through, so only the health check goes unverified. It gets 401 where anonymous requests are off.
  configuration = pkgs.writeText "api-balancer.cfg" ''
    global
      log stdout format raw daemon notice
      maxconn 500
      nbthread 1

    listen api
      bind ${hostPort "127.0.0.1" ports.api-balancer.port}
      mode tcp
      log global
      balance leastconn
      retries 3
      option redispatch 1
      option tcpka
      timeout connect 1s
      timeout check 3s
      timeout client 4h
      timeout server 4h
      option httpchk GET /readyz
      http-check expect status 200,401
      default-server check check-ssl verify none inter 1s fall 2 rise 1 on-marked-down shutdown-sessions
      ${lib.concatStringsSep "\n  " (map (address: "server ${address} ${hostPort address ports.api.port}") cluster.apiServers)}
      ${cfg.extraConfig}
  '';
in
{
  options.kubegen.api-balancer = {
    enable = mkOption {
      type = types.bool;
      default = lib.length cluster.apiServers > 1 && (kubelet.enable || kube-proxy.enable);
      defaultText = lib.literalMD "with several control planes";
      description = "Whether this node balances its own requests over the control planes.";
    };
    package = lib.mkPackageOption pkgs "haproxy" { };
    extraConfig = mkOption {
      type = types.lines;
      default = "";
      example = "timeout queue 5s";
      description = "More lines for haproxy's `listen` section.";
    };
  };

  config = lib.mkIf cfg.enable {
    systemd.services.kubegen-api-balancer = lib.mkMerge [
      (unprivileged {
        description = "Node-local balancer for the Kubernetes API";
        command = [ (lib.getExe cfg.package) "-db" "-f" configuration ];
      })
      { before = [ "kubelet.service" "kube-proxy.service" ]; serviceConfig.SuccessExitStatus = 143; }
    ];
  };
}
