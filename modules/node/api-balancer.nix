# Each node reaches the control planes through a balancer on its own loopback address, so high availability
# needs no shared address. It is a unit of its own, and leaves `services.haproxy` to the user.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) credential hostPort pair paths ports script unprivileged;
  inherit (config.kubegen) cluster kube-proxy kubelet kubelet-bootstrap;
  cfg = config.kubegen.api-balancer;

  name = "kubegen-api-balancer";
  # Where anonymous requests are off, the answer to one is 401 whether or not the server is ready.
  # So the health check borrows a certificate, if this node has one from the start.
  stem =
    if kube-proxy.enable && kube-proxy.kubeconfig == null then paths.kube-proxy
    else if kubelet.enable && kubelet.kubeconfig == null && !kubelet-bootstrap.enable then paths.kubelet-client
    else null;
  identity = "/run/${name}/client.pem";
  join = script "api-balancer-identity" { text = "cat ${toString (map (credential name) (pair stem))} >${identity}"; };

  # TLS passes through, so only the health check goes unverified.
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
      http-check expect status ${if stem == null then "200,401" else "200"}
      default-server check check-ssl verify none${lib.optionalString (stem != null) " crt ${identity}"} inter 1s fall 2 rise 1 on-marked-down shutdown-sessions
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
    systemd.services.${name} = lib.mkMerge [
      (unprivileged {
        description = "Node-local balancer for the Kubernetes API";
        command = [ (lib.getExe cfg.package) "-db" "-f" configuration ];
      })
      { before = [ "kubelet.service" "kube-proxy.service" ]; serviceConfig.SuccessExitStatus = 143; }
      (lib.mkIf (stem != null) {
        serviceConfig = { ExecStartPre = lib.getExe join; RuntimeDirectory = name; RuntimeDirectoryMode = "0700"; };
      })
    ];

    kubegen.keys.consumers = lib.mkIf (stem != null) { ${name} = pair stem; };
  };
}
