# Sends image pulls and charts through the host's proxy, and never what stays inside the cluster.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) addressesOf commas escapeSpecifiers nullableOption;
  inherit (config) kubegen;
  inherit (kubegen.cluster) network;
  cfg = kubegen.proxy;

  ours = [ "localhost" "127.0.0.1" "::1" ".svc" ".${network.domain}" ] ++ network.pods ++ network.services
    ++ kubegen.vip.addresses ++ kubegen.node.addresses ++ addressesOf kubegen.peers.known;
  direct = more: commas (lib.attrNames (lib.genAttrs (lib.remove "" more ++ cfg.except ++ ours) lib.id));

  host = config.networking.proxy.envVars;
  environment = lib.optionalAttrs (host ? http_proxy || host ? https_proxy) (lib.mapAttrs
    (_: value: lib.mkDefault (escapeSpecifiers value))
    (host // { no_proxy = direct (lib.splitString "," host.no_proxy or ""); }));
  # With this prefix, k3s keeps a variable from its API server.
  forK3s = lib.mapAttrs' (name: lib.nameValuePair "CONTAINERD_${lib.toUpper name}") environment;
in
{
  options.kubegen.proxy = {
    http = nullableOption types.str "http://proxy.example.org:3128"
      "Sets `networking.proxy`, which containerd and Helm follow however it is set.";
    https = mkOption {
      type = types.nullOr types.str;
      default = cfg.http;
      defaultText = lib.literalExpression "config.kubegen.proxy.http";
      example = "http://proxy.example.org:3129";
      description = "The proxy for HTTPS.";
    };
    except = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ ".example.org" ];
      description = "What to reach directly, beside the cluster's own addresses, ranges and domain.";
    };
  };

  config = lib.mkIf kubegen.enable {
    networking.proxy = lib.mkIf (cfg.http != null || cfg.https != null) (lib.mapAttrs (_: lib.mkDefault) {
      httpProxy = cfg.http;
      httpsProxy = cfg.https;
      noProxy = direct [ ];
    });

    systemd.services = {
      containerd = lib.mkIf kubegen.containerd.enable { inherit environment; };
      kubegen-apply = lib.mkIf kubegen.manifests.enable { inherit environment; };
      k3s = lib.mkIf kubegen.k3s.enable { environment = forK3s; };
    };
  };
}
