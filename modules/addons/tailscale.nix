{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) amongKeys looksLikeCode nullableOption portsFor secretFile;
  inherit (config) kubegen;
  cfg = kubegen.tailscale;
  decrypted = amongKeys [ cfg.authKeyFile ];

  # 100.64.0.0/10 and fd7a:115c:a1e0::/48
  onTailnet = address: builtins.match "100\\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7])\\..*|fd7a:115c:a1e0:.*" address != null;
  binds = lib.any onTailnet kubegen.node.addresses || kubegen.node.interface == config.services.tailscale.interfaceName;
  binders = lib.filter (unit: kubegen.${unit}.enable) [ "etcd" "k3s" "kube-apiserver" "kube-proxy" "kubelet" ];

  # ShellCheck would fail the build for such text, though it is quoted.
  misleads = cfg.authKeyFile != null && lib.any looksLikeCode ([ cfg.authKeyFile ] ++ cfg.extraUpFlags);
in
{
  options.kubegen.tailscale = {
    enable = mkOption {
      type = types.bool;
      default = cfg.authKeyFile != null;
      defaultText = lib.literalMD "once `authKeyFile` is set";
      description = "Whether this host joins a tailnet.";
    };
    authKeyFile = nullableOption types.str "/run/secrets/tailscale"
      "A file on the host that holds the key.";
    extraUpFlags = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "--advertise-tags=tag:cluster" ];
      description = "More flags for `tailscale up`, at the first login.";
    };
  };

  config = lib.mkIf cfg.enable {
    services.tailscale = {
      enable = true;
      # nixpkgs puts it into a shell script as it stands, and wants it to start with a slash.
      authKeyFile = lib.mapNullable (file: "/${lib.escapeShellArg (lib.removePrefix "/" (secretFile file))}") cfg.authKeyFile;
      # MagicDNS would take over the resolver that the pods' DNS forwards to.
      extraUpFlags = lib.optional (!lib.any (lib.hasPrefix "--accept-dns") cfg.extraUpFlags) "--accept-dns=false" ++ cfg.extraUpFlags;
    };

    # That unit counts as started once the host is connected, and so has its address.
    systemd.services = lib.genAttrs (lib.optionals binds binders)
      (_: {
        wants = [ "tailscaled-autoconnect.service" ];
        after = [ "tailscaled-autoconnect.service" ];
      })
    // { tailscaled-autoconnect = lib.mkIf misleads { enableStrictShellChecks = lib.mkForce false; }; };

    kubegen.keys = lib.mkIf (decrypted != [ ]) { consumers.tailscaled-autoconnect = decrypted; secrets = decrypted; };
    kubegen.firewall.open = portsFor "tailscale";
    kubegen.persistence.directories."/var/lib/tailscale".mode = "0700";
  };
}
