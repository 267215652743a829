{ config, lib, pkgs, ... }:
let
  inherit (config.kubegen) cluster node;
  inherit (config.kubegen.storage) longhorn nfs;
in
{
  options.kubegen.storage = {
    longhorn.enable = lib.mkEnableOption "what Longhorn needs of the host";
    nfs.enable = lib.mkEnableOption "mounting NFS volumes";
  };

  config = lib.mkMerge [
    # Longhorn serves its shared volumes by NFS.
    (lib.mkIf (nfs.enable || longhorn.enable) {
      boot.supportedFilesystems.nfs = true;
      systemd.services.k3s = lib.mkIf config.kubegen.k3s.enable { path = [ pkgs.nfs-utils ]; };
    })

    (lib.mkIf longhorn.enable {
      services.openiscsi = { enable = true; name = lib.mkDefault "iqn.2026-01.invalid.kubegen:${cluster.name}.${node.name}"; };
      boot.kernelModules = [ "dm_crypt" "iscsi_tcp" ];
      environment.systemPackages = [ pkgs.cryptsetup ];

      # Its pods run the host's tools through nsenter, with a conventional PATH.
      systemd.tmpfiles.settings.kubegen-longhorn."/usr/local/sbin".L.argument = "/run/current-system/sw/bin";

      kubegen.persistence.directories."/var/lib/longhorn".mode = "0700";
    })
  ];
}
