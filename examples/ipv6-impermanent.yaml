# IPv6 only, on hosts that start from an empty root file system at every boot.
name: six
network:
  pods: fd49:0595:2bba::/48
  services: fd49:0595:2bbb::/112
defaults:
  persistence: /disk
  keyDir: /.persist/keys
pools:
  controllers: { role: control-plane }
nodes:
  controller0: { pool: controllers, address: "2001:db8:7::1dd" }
  controller1: { pool: controllers, address: "2001:db8:7::1de" }
  controller2: { pool: controllers, address: "2001:db8:7::1df" }
  worker0: { address: "2001:db8:7::1e0" }
