# The cluster's services start once the node has its addresses, and stop while it still has them.
# network-online.target serves neither end: it also waits for unplugged links, and scripted networking ties only
# the default gateway's link to it.
{ config, kubegenLib, lib, pkgs, ... }:
let
  inherit (kubegenLib) addressesUnit script;
  inherit (config) kubegen networking;

  wait = script "wait-for-addresses" {
    runtimeInputs = [ pkgs.iproute2 ];
    runtimeEnv.ADDRESSES = toString kubegen.node.addresses;
    text = ''
      for address in $ADDRESSES; do
        until [[ $(ip -oneline address show to "$address" -tentative) ]]; do
          ((SECONDS < 60)) || { echo "This machine still lacks $address. The cluster's services start without it."; exit; }
          sleep 0.5
        done
      done
    '';
  };

  # For nixpkgs' own units. What else they want stays.
  instead = name: {
    wants = [ addressesUnit ];
    after = [ addressesUnit ];
    unitConfig.Wants = lib.mkForce (toString (lib.remove "network-online.target" config.systemd.services.${name}.wants));
  };
in
{
  config = lib.mkIf kubegen.enable {
    systemd.services = {
      kubegen-addresses = {
        description = "Wait for this node's addresses";
        after = [ "network.target" "dhcpcd.service" ]
          ++ map (link: "network-addresses-${link}.service") (lib.attrNames networking.interfaces);
        restartIfChanged = false;
        serviceConfig = { Type = "oneshot"; RemainAfterExit = true; ExecStart = lib.getExe wait; };
      };
      etcd = lib.mkIf kubegen.etcd.enable (instead "etcd");
      k3s = lib.mkIf kubegen.k3s.enable (instead "k3s");
    };
  };
}
