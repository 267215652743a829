# By flags, which unlike an authentication file also work beside k3s' own. Hardening may need the file.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) clusterRoleBinding constants group nullableOption;
  cfg = config.kubegen.oidc;
in
{
  options.kubegen.oidc = {
    enable = mkOption {
      type = types.bool;
      default = cfg.issuer != null;
      defaultText = lib.literalMD "once `issuer` is set";
      description = "Whether the API server accepts the issuer's tokens.";
    };
    issuer = nullableOption types.str "https://login.example.org"
      "The issuer's URL.";
    clientID = mkOption {
      type = types.str;
      default = "kubernetes";
      example = "production";
      description = "The audience of the tokens.";
    };
    usernameClaim = mkOption {
      type = types.str;
      default = constants.defaults.oidc.usernameClaim;
      example = "email";
      description = "The claim that names the user.";
    };
    usernamePrefix = mkOption {
      type = types.str;
      default = constants.defaults.oidc.usernamePrefix;
      example = "staff:";
      description = "A prefix for each user's name.";
    };
    groupsClaim = mkOption {
      type = types.str;
      default = constants.defaults.oidc.groupsClaim;
      example = "roles";
      description = "The claim that lists the groups.";
    };
    groupsPrefix = mkOption {
      type = types.str;
      default = constants.defaults.oidc.groupsPrefix;
      example = "staff:";
      description = "A prefix for each group.";
    };
    adminGroups = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "admins" ];
      description = "Groups, as the token names them, that become cluster-admin.";
    };
    ca = nullableOption types.str (lib.literalExpression "builtins.readFile ./issuer-ca.pem")
      "The issuer's CA, as PEM text.";
    authenticator = mkOption {
      type = types.raw;
      default = {
        issuer = { url = cfg.issuer; audiences = [ cfg.clientID ]; } // lib.optionalAttrs (cfg.ca != null) { certificateAuthority = cfg.ca; };
        claimMappings = { username = { claim = cfg.usernameClaim; prefix = if cfg.usernamePrefix == "-" then "" else cfg.usernamePrefix; }; }
          // lib.optionalAttrs (cfg.groupsClaim != "") { groups = { claim = cfg.groupsClaim; prefix = cfg.groupsPrefix; }; };
      };
      internal = true;
      description = "The same, for an authentication file.";
    };
  };

  config = lib.mkIf cfg.enable {
    kubegen.programs.kube-apiserver.defaults = {
      oidc-issuer-url = cfg.issuer;
      oidc-client-id = cfg.clientID;
      oidc-username-claim = cfg.usernameClaim;
      oidc-username-prefix = if cfg.usernamePrefix == "" then "-" else cfg.usernamePrefix;
      oidc-groups-claim = cfg.groupsClaim;
      oidc-groups-prefix = cfg.groupsPrefix;
      oidc-ca-file = lib.mapNullable (pem: "${pkgs.writeText "oidc-ca.pem" pem}") cfg.ca;
      oidc-signing-algs = "RS256,RS384,RS512,ES256,ES384,ES512,PS256,PS384,PS512";
    };

    kubegen.manifests.objects.kubegen-oidc = lib.optional (cfg.adminGroups != [ ])
      (clusterRoleBinding "kubegen:oidc-admins" "cluster-admin" (map (name: group (cfg.groupsPrefix + name)) cfg.adminGroups));
  };
}
