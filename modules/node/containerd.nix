{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) internalOption nodeCommand settingsOption;
  inherit (config.kubegen) kubelet packages;
  cfg = config.kubegen.containerd;

  reference = image: "${image.imageName}:${image.imageTag}";
  hasDataset = lib.any
    (fs: fs.mountPoint == "/var/lib/containerd/io.containerd.snapshotter.v1.zfs" && fs.fsType == "zfs")
    (lib.attrValues config.fileSystems);

  load = nodeCommand "load-images" {
    command = "images";
    settings.images = lib.mapAttrsToList (name: image: { file = "${image}"; name = reference image; restarts = cfg.restart.${name} or ""; }) cfg.images;
    tools = [ pkgs.containerd ];
  };
in
{
  options.kubegen.containerd = {
    enable = mkOption {
      type = types.bool;
      default = kubelet.enable;
      defaultText = lib.literalExpression "config.kubegen.kubelet.enable";
      description = "Whether to run containerd for the kubelet.";
    };
    settings = settingsOption "containerd's configuration, in version 2" { debug.level = "debug"; } {
      plugins."io.containerd.grpc.v1.cri" = {
        sandbox_image = reference cfg.images.pause;
        containerd.runtimes.runc = {
          runtime_type = "io.containerd.runc.v2";
          options.SystemdCgroup = kubelet.settings.cgroupDriver or null == "systemd";
        };
      };
    };
    images = mkOption {
      type = types.attrsOf types.package;
      default = { };
      example = lib.literalExpression ''{ app = pkgs.dockerTools.buildImage { name = "example.org/app"; tag = "1"; compressor = "none"; }; }'';
      description = "Uncompressed results of `dockerTools.buildImage`, with fully qualified names, to load at boot and pin.";
    };
    restart = internalOption (types.attrsOf types.str) { }
      "For some of `images`, the name of the containers in kube-system that a new version restarts.";
  };

  config = lib.mkIf cfg.enable {
    virtualisation.containerd.enable = true;
    virtualisation.containerd.settings = lib.mkMerge [
      cfg.settings
      # nixpkgs chooses zfs on any host with ZFS, but that snapshotter needs a dataset of its own.
      (lib.mkIf (config.boot.zfs.enabled && !hasDataset) {
        plugins."io.containerd.grpc.v1.cri".containerd.snapshotter = lib.mkOverride 1400 "overlayfs";
      })
    ];

    kubegen.containerd.images.pause = lib.mkDefault (pkgs.dockerTools.buildImage {
      name = "kubegen.invalid/pause";
      tag = "nix";
      compressor = "none";
      config.Entrypoint = [ "${packages.kubernetes.pause}/bin/pause" ];
    });

    # nixpkgs' unit already leaves the containers running and keeps their state when it stops.
    systemd.services.containerd = {
      wantedBy = [ "kubernetes.target" ];
      partOf = [ "kubernetes.target" ];
      stopIfChanged = false;
      path = [ pkgs.nftables pkgs.util-linux ];
      unitConfig.RequiresMountsFor = [ "/var/lib/containerd" ];
      serviceConfig.LimitNOFILE = lib.mkDefault 1048576; # pods inherit it, and systemd's own is 1024
    };

    systemd.services.kubegen-images = {
      description = "Load the container images that Nix built";
      wantedBy = [ "kubernetes.target" ];
      wants = [ "containerd.service" ];
      after = [ "containerd.service" ];
      before = [ "kubelet.service" ];
      stopIfChanged = false;
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = lib.getExe load;
        Restart = "on-failure";
        RestartSec = 2;
      };
    };

    environment.systemPackages = [ pkgs.cri-tools ];
    environment.etc."crictl.yaml".text = lib.mkDefault "runtime-endpoint: unix:///run/containerd/containerd.sock\n";

    boot.kernelModules = [ "overlay" ];
    kubegen.persistence.directories."/var/lib/containerd".mode = "0711";
  };
}
