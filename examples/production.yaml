# A company's cluster in two racks: hardened, behind a proxy and a mirror, monitored, and backed up to a bucket.
name: prod
kubernetesVersion: "1.36"
nixpkgs: nixos-26.11
hardening: cis
metrics: true
featureGates: { ContainerStopSignals: true }

apiServer: { vip: 192.0.2.10 }
network: { tunnel: wireguard } # a router lies between the racks

etcd:
  quota: 4GiB
  defragment: weekly
  snapshots:
    upload:
      to: "backups:prod/etcd"
      configFile: /run/secrets/rclone.conf # or a sops or age file beside this one
      recipients: operator.pub # replace that key with your own, or nobody can open the backups
      keep: 60

proxy: { http: "http://proxy.example.org:3128", except: [.example.org] }
registries:
  "*": { mirrors: "https://registry.example.org" }

addons:
  localStorage: true
  metallb: { addresses: [192.0.2.200-192.0.2.220] }
  traefik: { gateway: true }
  metricsServer: { repository: "oci://registry.example.org/charts" }

defaults:
  sysctls: { vm.max_map_count: 1048576 }
  kernelModules: [rbd]
  firewall: { allow: [{ port: 9100, from: pods }] } # for a node exporter

pools:
  planes: { role: control-plane, count: 3, firstAddress: 192.0.2.11/24 }
  rack-a: { count: 2, firstAddress: 192.0.2.21/24, labels: { topology.kubernetes.io/zone: a } }
  rack-b: { count: 2, firstAddress: 198.51.100.21/24, labels: { topology.kubernetes.io/zone: b } }
