# Hands key files to units as credentials, so that they stay root's and need no user to exist first.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) constants credentialName escapeSpecifiers internalOption keyFile nodeCommand service;
  inherit (config.kubegen) persistence;
  cfg = config.kubegen.keys;

  command = nodeCommand "kubegen-keys" {
    command = "keys";
    settings = { inherit (cfg) secrets; marks = constants.epochDir; key_dir = cfg.dir; consumers = lib.mapAttrs (_: lib.unique) cfg.consumers; };
    tools = [ config.systemd.package ];
  };

  # A missing credential fails a unit without a word about the file. A condition names it, and fails nothing.
  consumer = _: files: {
    unitConfig.RequiresMountsFor = [ ''"${escapeSpecifiers cfg.dir}"'' ];
    unitConfig.ConditionFileNotEmpty = map (file: escapeSpecifiers (keyFile file)) (lib.unique files);
    serviceConfig.LoadCredential =
      map (file: "${credentialName file}:${escapeSpecifiers (keyFile file)}") (lib.unique files);
  };
in
{
  options.kubegen.keys = {
    enable = mkOption {
      type = types.bool;
      default = cfg.consumers != { } || cfg.secrets != [ ];
      defaultText = lib.literalMD "once a service needs keys";
      description = "Whether to watch the key files, and to start or restart the units whose files arrive or change.";
    };
    dir = mkOption {
      type = types.str;
      default = "${if persistence.enable then persistence.root else constants.defaults.stateDir}/keys";
      defaultText = lib.literalMD "`keys` under `kubegen.persistence.root`, else under `${constants.defaults.stateDir}`";
      example = "/persist/keys";
      description = "Where this node's keys are. A string, since a Nix path would copy them to the store.";
    };
    consumers = internalOption (types.attrsOf (types.listOf types.str)) { }
      "The files under `dir` that each service gets as credentials.";
    secrets = internalOption (types.listOf types.str) [ ]
      "The decrypted files under `dir` that this system reads. They stay for as long as it does.";
  };

  config = lib.mkMerge [
    { systemd.services = lib.mapAttrs consumer cfg.consumers; }

    (lib.mkIf cfg.enable {
      assertions = [{
        assertion = lib.hasPrefix "/" cfg.dir && !lib.hasPrefix builtins.storeDir cfg.dir && !lib.hasInfix " " cfg.dir;
        message = "kubegen.keys.dir is ${cfg.dir}. Give an absolute path outside the Nix store, without spaces.";
      }];

      environment.systemPackages = [ command ];
      kubegen.operations.facts = lib.mkIf (cfg.secrets != [ ]) { SECRETS = toString (lib.unique cfg.secrets); };

      systemd.services.kubegen-keys = lib.mkMerge [
        (service {
          description = "Start and restart the services whose keys arrive or change";
          command = [ (lib.getExe command) "watch" ];
        })
        { unitConfig.RequiresMountsFor = [ ''"${escapeSpecifiers cfg.dir}"'' ]; }
      ];

      # Whoever switches the host should hear of missing keys too, not only the journal.
      system.activationScripts.kubegen-keys = lib.stringAfter [ "etc" ] "${lib.getExe command} check || true";
    })
  ];
}
