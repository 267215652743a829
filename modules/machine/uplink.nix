# Static addresses on the machine's link. Its name differs between installers and NixOS, so it is not relied on.
{ config, kubegenLib, lib, ... }:
let
  inherit (lib) mkOption types;
  inherit (kubegenLib) isIPv6;
  inherit (config.kubegen.node) interface;
  cfg = config.kubegen.machine.uplink;

  strings = types.listOf types.str;
  physical = { Type = "ether"; Kind = "!*"; };
  match = physical // lib.optionalAttrs (cfg.macAddress != null) { PermanentMACAddress = cfg.macAddress; };
in
{
  options.kubegen.machine.uplink = {
    macAddress = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "52:54:00:12:34:56";
      description = "Which link it is; null for a machine that has only one.";
    };
    mtu = mkOption {
      type = types.nullOr types.ints.positive;
      default = null;
      example = 9000;
      description = "The link's MTU.";
    };
    addresses = mkOption {
      type = strings;
      default = [ ];
      example = [ "192.0.2.11/24" ];
      description = "With their prefix lengths.";
    };
    gateways = mkOption {
      type = strings;
      default = [ ];
      example = [ "192.0.2.1" ];
      description = "One for each family. IPv6 without one follows router advertisements.";
    };
    nameservers = mkOption {
      type = strings;
      default = [ ];
      example = [ "192.0.2.53" ];
      description = "The host's resolvers.";
    };
  };

  config = {
    # Other links keep NixOS' default, DHCP: the operator may come in through one of them.
    networking.useNetworkd = true;

    systemd.network.networks."10-uplink" = {
      matchConfig = match;
      address = cfg.addresses;
      dns = cfg.nameservers;
      routes = map (gateway: { Gateway = gateway; GatewayOnLink = true; }) cfg.gateways;
      linkConfig = lib.mkIf (cfg.mtu != null) { MTUBytes = toString cfg.mtu; };
      networkConfig = {
        IPv6AcceptRA = lib.any isIPv6 cfg.addresses && !lib.any isIPv6 cfg.gateways;
        # Otherwise each restart of networkd takes the VIP from keepalived.
        KeepConfiguration = lib.mkIf config.kubegen.vip.enable "static";
      };
    };

    systemd.network.links."10-uplink" = lib.mkIf (interface != null) {
      matchConfig = match;
      linkConfig.Name = interface;
    };

    kubegen.pod-network.mtu = lib.mkIf (cfg.mtu != null) (lib.mkDefault cfg.mtu);
  };
}
