# Static addresses on the machine's link. Its name differs between installers and NixOS, so it is not relied on.
{ config, lib, pkgs, utils, ... }:
let
  inherit (lib) types;
  inherit (import ../lib.nix { inherit config lib pkgs utils; }) isIPv6 option;
  inherit (config.kubegen.node) interface;
  cfg = config.kubegen.machine.uplink;

  strings = types.listOf types.str;
  physical = { Type = "ether"; Kind = "!*"; };
  match = physical // lib.optionalAttrs (cfg.macAddress != null) { PermanentMACAddress = cfg.macAddress; };
in
{
  options.kubegen.machine.uplink = {
    macAddress = option (types.nullOr types.str) null "Which link it is; null for a machine that has only one.";
    mtu = option (types.nullOr types.ints.positive) null "The link's MTU.";
    addresses = option strings [ ] "With their prefix lengths.";
    gateways = option strings [ ] "One for each family. IPv6 without one follows router advertisements.";
    nameservers = option strings [ ] "The host's resolvers.";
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
