# By flags, which unlike an authentication file also work beside k3s' own.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; }) clusterRoleBinding group option;
  cfg = config.kubegen.oidc;
in
{
  options.kubegen.oidc = {
    enable = option types.bool (cfg.issuer != null) "Whether the API server accepts the issuer's tokens.";
    issuer = option (types.nullOr types.str) null "The issuer's URL.";
    clientID = option types.str "kubernetes" "The audience of the tokens.";
    usernameClaim = option types.str "sub" "The claim that names the user.";
    usernamePrefix = option types.str "oidc:" "Put before each user's name.";
    groupsClaim = option types.str "groups" "The claim that lists the groups.";
    groupsPrefix = option types.str "oidc:" "Put before each group.";
    adminGroups = option (types.listOf types.str) [ ] "Groups, as the token names them, that become cluster-admin.";
    ca = option (types.nullOr types.str) null "The issuer's CA, as PEM text.";
  };

  config = lib.mkIf cfg.enable {
    kubegen.kube-apiserver.extraArgs = {
      oidc-issuer-url = cfg.issuer;
      oidc-client-id = cfg.clientID;
      oidc-username-claim = cfg.usernameClaim;
      oidc-username-prefix = if cfg.usernamePrefix == "" then "-" else cfg.usernamePrefix;
      oidc-groups-claim = cfg.groupsClaim;
      oidc-groups-prefix = cfg.groupsPrefix;
      oidc-ca-file = lib.mapNullable (pem: "${pkgs.writeText "oidc-ca.pem" pem}") cfg.ca;
      oidc-signing-algs = lib.mkDefault "RS256,RS384,RS512,ES256,ES384,ES512,PS256,PS384,PS512";
    };

    kubegen.manifests.objects.kubegen-oidc = lib.optional (cfg.adminGroups != [ ])
      (clusterRoleBinding "kubegen:oidc-admins" "cluster-admin" (map (name: group (cfg.groupsPrefix + name)) cfg.adminGroups));
  };
}
