# k3s on OpenStack: one server with a floating IP, and two workers that are reached through it.
name: k3s-openstack
distribution: k3s
provider:
  openstack:
    cloud: example # an entry of clouds.yaml
    externalNetwork: public
    subnet: 192.0.2.0/24
    dnsServers: 198.51.100.53
    allowFrom: 203.0.113.0/24 # who may reach SSH and the API
addons:
  traefik: true
defaults:
  machine: { image: debian-13, flavor: m1.medium, volumeSize: 50GiB }
  ssh: { authorizedKeys: operator.pub } # put your own key there
pools:
  worker: { count: 2, firstAddress: 192.0.2.20 }
nodes:
  server:
    role: control-plane
    address: 192.0.2.10
    machine: { flavor: m1.large, public: true }
