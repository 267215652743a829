{ config, options, lib, ... }:
let
  inherit (config.kubegen) containerd k3s;
  toolkit = config.hardware.nvidia-container-toolkit;
  tools = lib.getOutput "tools" toolkit.package;
in
{
  options.kubegen.nvidia.enable = lib.mkEnableOption "NVIDIA's driver, which is unfree, and its container runtime";

  config = lib.mkIf config.kubegen.nvidia.enable {
    # A host that brings its own `pkgs` must allow the driver there.
    nixpkgs.config = lib.mkIf (!options.nixpkgs.pkgs.isDefined) { allowUnfreePackages = [ "nvidia-x11" "nvidia-kernel-modules" ]; };

    services.xserver.videoDrivers = [ "nvidia" ]; # selects the driver; it starts no X server
    hardware = {
      graphics.enable = true;
      nvidia = { open = lib.mkDefault true; nvidiaSettings = lib.mkDefault false; };
      nvidia-container-toolkit = {
        enable = true;
        # The device plug-in asks for a GPU by its UUID. NixOS's option takes one kind of name; this adds a second.
        extraArgs = lib.optional (toolkit.device-name-strategy != "uuid") "--device-name-strategy=uuid";
      };
    };

    kubegen.containerd.settings = lib.mkIf containerd.enable {
      plugins."io.containerd.grpc.v1.cri" = {
        enable_cdi = true;
        containerd.runtimes.nvidia = {
          runtime_type = "io.containerd.runc.v2";
          options = {
            BinaryName = "${tools}/bin/nvidia-container-runtime.cdi";
            SystemdCgroup = config.kubegen.kubelet.settings.cgroupDriver or null == "systemd";
          };
        };
      };
    };

    # k3s offers each runtime that it finds on its PATH.
    systemd.services.k3s = lib.mkIf k3s.enable { path = [ tools ]; };
    # Its `nvidia` would otherwise describe the devices anew, without the mounts that NixOS's driver needs.
    environment.etc."nvidia-container-runtime/config.toml" = lib.mkIf k3s.enable {
      text = lib.mkDefault ''
        [nvidia-container-runtime]
        mode = "cdi"
      '';
    };
  };
}
