# What kubegen must know of a host's next system before it deploys it. This needs no build.
{ host, user }:
let
  inherit (host) config options;
  inherit (host.pkgs) lib;
  inherit (config.services) openssh;

  account = config.users.users.${user} or null;
  keys = account.openssh.authorizedKeys or { keys = [ ]; keyFiles = [ ]; };
  unit = name: config.systemd.units."${name}.service".text or null;
in
{
  facts = config.kubegen.operations.facts or { };
  placeholder = lib.any (lib.hasSuffix "/flake/placeholder.nix") options.system.checks.files;
  units = lib.mapAttrs (_: builtins.hashString "sha256")
    (lib.filterAttrs (_: text: text != null) (lib.genAttrs [ "etcd" "k3s" ] unit));
  login = {
    sshd = openssh.enable;
    ports = openssh.ports ++ lib.remove null (lib.catAttrs "port" openssh.listenAddresses);
    permitted = account != null && (user != "root" || !lib.elem openssh.settings.PermitRootLogin [ "no" "forced-commands-only" ]);
    sudo = config.security.sudo.enable || config.security.sudo-rs.enable;
    keys = lib.concatLines (keys.keys ++ map builtins.readFile keys.keyFiles);
    home = openssh.authorizedKeysInHomedir;
  };
}
