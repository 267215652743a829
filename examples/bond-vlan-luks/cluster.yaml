# Bare metal with disks and a network of its own: an encrypted system disk, and a VLAN on a bond.
# Copy this folder, and put your own key into operator.pub.
name: bond-vlan-luks
defaults:
  gateway: 192.0.2.1
  ssh: { authorizedKeys: operator.pub }
  machine:
    installDisk: { size: "< 1TB" }
    disko: disks.nix
    diskKeys: { /tmp/disk.key: ~/secrets/disk-passphrase } # outside the flake; only `install` reads it
    network: network.nix
nodes:
  cp1: { role: control-plane, address: 192.0.2.11/24 }
  worker: { address: 192.0.2.21/24 }
