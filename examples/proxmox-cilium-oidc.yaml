# Dual-stack Kubernetes on two Proxmox hosts, with Cilium, single sign-on and DNS records for the API.
name: proxmox-cilium-oidc
network: { cni: cilium }
apiServer:
  endpoint: api.lab.example.org
  oidc:
    issuer: https://id.example.org/
    clientID: kubernetes
    groupsClaim: groups
    adminGroups: operators
provider:
  proxmox:
    endpoint: https://pve.example.org:8006
    storage: local-zfs
    iso: local:iso/nixos-minimal.iso
    bridges: { public: vmbr0, private: vmbr1 }
dns:
  digitalocean: { domain: example.org }
defaults:
  machine: { cores: 4, memory: 8GiB, disk: 40GiB, installDisk: { size: "< 60GB" } }
  ssh: { authorizedKeys: operator.pub } # put your own key there
nodes:
  front:
    role: control-plane
    address: [192.0.2.11/24, "2001:db8::11/64"]
    gateway: [192.0.2.1, "2001:db8::1"]
    machine: { host: pve1, public: true }
  back:
    address: [198.51.100.21/24, "2001:db8:1::21/64"]
    gateway: [198.51.100.1, "fe80::1"]
    persistence: /persist # everything else is wiped at boot
    machine: { host: pve2 }
