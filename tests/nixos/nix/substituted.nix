# What a whole NixOS system needs in order to run on ../substitutes.py, with no network beyond the tests' own.
{ config, lib, pkgs, ... }:
let
  libraries = derivation { name = "debian-libraries"; builder = "substituted"; system = "x86_64-linux"; };

  # Debian's programs call these by their paths. Nothing else is there, so a program that a unit's path lacks still shows.
  current = "/run/current-system/sw/bin";
  called = {
    bin = [ "journalctl" "kmod" "mount" "networkctl" "resolvectl" "systemctl" "systemd-creds" "systemd-machine-id-setup" "systemd-tmpfiles" "udevadm" "umount" ];
    sbin = [ "fsck" "modprobe" "sulogin" "swapoff" "swapon" ];
  };
  linkInto = root: ''
    mkdir -p ${root}/usr/bin ${root}/usr/sbin ${root}/lib64
    ln -sf ${libraries}/{lib,libexec,share} ${root}/usr/
    ln -sf ${libraries}/lib ${root}/
    ln -sf ${config.environment.ldso} ${root}/lib64/
    ln -sf ${config.services.dbus.brokerPackage}/bin/dbus-broker ${root}/usr/bin/
    ln -sf /run/wrappers/bin/unix_chkpwd ${root}/usr/sbin/
    ln -sf ${current}/{${lib.concatStringsSep "," called.bin}} ${root}/usr/bin/
    ln -sf ${current}/{${lib.concatStringsSep "," called.sbin}} ${root}/usr/sbin/
  '';
in
{
  # An installer runs the new system's programs before that has ever booted.
  system.build.linkLibrariesInto = linkInto;

  boot.initrd.systemd.services.debian-libraries = {
    requiredBy = [ "initrd-nixos-activation.service" ];
    before = [ "initrd-nixos-activation.service" ];
    after = [ "initrd-fs.target" ];
    unitConfig.DefaultDependencies = false;
    serviceConfig = { Type = "oneshot"; RemainAfterExit = true; };
    script = linkInto "/sysroot";
  };
  environment.ldso = "${libraries}/lib64/ld-linux-x86-64.so.2";
  systemd.tmpfiles.rules = [ "d /run/sshd" "d /var/lib/logrotate" ];
  systemd.suppressedSystemUnits = [ "systemd-vconsole-setup.service" ];

  # Debian's kernel has other modules, and its C library loads name services by itself.
  boot.initrd.allowMissingModules = true;
  hardware.enableAllHardware = false;
  services.nscd.enable = false;
  system.nssModules = lib.mkForce [ ];
  i18n = { defaultLocale = "C.UTF-8"; glibcLocales = null; };

  # These have no substitute.
  boot.bcache.enable = false;
  boot.initrd.systemd = { fido2.enable = false; tpm2.enable = false; };
  boot.loader.grub = { font = null; splashImage = null; };
  console.enable = false;
  documentation.enable = false;
  environment.stub-ld.enable = false;
  fonts.fontconfig.enable = false;
  networking.nftables.checkRuleset = false;
  networking.resolvconf.enable = false;
  networking.useDHCP = lib.mkOverride 90 false;
  services.fstrim.enable = false;
  services.lvm.enable = false;
  systemd.coredump.enable = false;
  systemd.shutdownRamfs.enable = false;
  xdg.mime.enable = false;

  # These would reach for the internet, or put all of nixpkgs into the system.
  nix.settings.substituters = lib.mkForce [ ];
  nixpkgs.flake = { setFlakeRegistry = false; setNixPath = false; };
  services.resolved.settings.Resolve.FallbackDNS = [ ];
  services.timesyncd.enable = false;
}
