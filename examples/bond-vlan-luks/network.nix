# Two ports in an LACP bond, with the node's address on VLAN 20.
{ config, ... }:
{
  systemd.network = {
    netdevs."10-bond0" = {
      netdevConfig = { Kind = "bond"; Name = "bond0"; };
      bondConfig = { Mode = "802.3ad"; MIIMonitorSec = "100ms"; };
    };
    netdevs."20-vlan20" = {
      netdevConfig = { Kind = "vlan"; Name = "vlan20"; };
      vlanConfig.Id = 20;
    };

    networks."10-ports" = { name = "eno1 eno2"; bond = [ "bond0" ]; };
    networks."20-bond0" = {
      name = "bond0";
      vlan = [ "vlan20" ];
      networkConfig.LinkLocalAddressing = "no";
      linkConfig.RequiredForOnline = "carrier";
    };
    # The address, gateway and resolvers, as the inventory gives them.
    networks."30-vlan20" = config.kubegen.machine.uplink.network // { name = "vlan20"; };
  };
}
