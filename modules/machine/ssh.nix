# The operator's way in, which is the only one: no account has a password.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; }) option;
  cfg = config.kubegen.machine.ssh;
  sshd = config.services.openssh;
in
{
  options.kubegen.machine.ssh = {
    user = option types.str "root" "Who deploys. Any other than root is made, and may use sudo without a password.";
    ports = option (types.listOf types.port) [ 22 ] "Where sshd listens.";
    authorizedKeys = option (types.listOf types.singleLineStr) [ ] "Public keys for that user and for root.";
    hostKeyDir = option types.str "/etc/ssh" "Where the host keys are. It must outlast a boot.";
  };

  config = lib.mkMerge [
    {
      services.openssh = {
        enable = true;
        inherit (cfg) ports;
        hostKeys = map (type: { inherit type; path = "${cfg.hostKeyDir}/ssh_host_${type}_key"; }) [ "ed25519" "ecdsa" "rsa" ];
        settings.PasswordAuthentication = lib.mkDefault false;
        settings.KbdInteractiveAuthentication = lib.mkDefault false;
      };
      users.users.root.openssh.authorizedKeys.keys = cfg.authorizedKeys;

      assertions = [
        {
          assertion = cfg.authorizedKeys != [ ];
          message = "Nobody could log in to this machine. Set kubegen.machine.ssh.authorizedKeys.";
        }
        {
          assertion = cfg.user == "root" -> sshd.settings.PermitRootLogin != "no";
          message = "services.openssh.settings.PermitRootLogin would lock the operator out. Set `ssh.user` in the inventory first.";
        }
      ];
    }

    (lib.mkIf (cfg.user != "root") {
      users.users.${cfg.user} = { isNormalUser = true; openssh.authorizedKeys.keys = cfg.authorizedKeys; };
      security.sudo.extraRules = [{ users = [ cfg.user ]; commands = [{ command = "ALL"; options = [ "NOPASSWD" "SETENV" ]; }]; }];
      # nixos-rebuild copies unsigned store paths.
      nix.settings.trusted-users = [ cfg.user ];
    })
  ];
}
