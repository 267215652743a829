# The operator's way in, which is the only one: no account has a password.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants;
  cfg = config.kubegen.machine.ssh;
  sshd = config.services.openssh;
in
{
  options.kubegen.machine.ssh = {
    user = mkOption {
      type = types.str;
      default = constants.defaults.ssh.user;
      example = "admin";
      description = "Who deploys. Any other than root is made, and may use sudo without a password.";
    };
    ports = mkOption {
      type = types.listOf types.port;
      default = [ constants.defaults.ssh.port ];
      example = [ 22 2222 ];
      description = "Where sshd listens.";
    };
    authorizedKeys = mkOption {
      type = types.listOf types.singleLineStr;
      default = [ ];
      example = lib.literalExpression "[ (lib.fileContents ./operator.pub) ]";
      description = "Public keys for that user and for root.";
    };
    hostKeyDir = mkOption {
      type = types.str;
      default = constants.defaults.ssh.hostKeyDir;
      example = "/persist/etc/ssh";
      description = "Where the host keys are. It must outlast a boot.";
    };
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
