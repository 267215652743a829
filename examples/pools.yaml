# Pools, kubelet settings, storage and a registry mirror, with kubelets that ask for their own certificates.
name: pools
keys: { kubelets: bootstrap }
registries:
  docker.io: { mirrors: "https://mirror.example.org" }
defaults:
  ssh: { user: core, retryTimeout: 2m }
  kubelet:
    systemReserved: { cpu: 100m, memory: 500Mi }
    kubeReserved: { cpu: 100m, memory: 100Mi }
pools:
  general: { count: 2, firstAddress: 192.0.2.30 }
  storage:
    labels: { node-role.kubernetes.io/storage: "", topology.kubernetes.io/zone: rack-2 }
    taints: { dedicated: "storage:NoSchedule" }
    storage: [longhorn, nfs]
    firewall:
      allow: [{ port: 9100, from: 192.0.2.0/24 }]
    kubelet:
      extraMounts: { source: /srv/volumes, target: /var/lib/volumes }
      extraArgs: { v: 2 }
      settings: { maxPods: 60 }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  disk1:
    pool: storage
    address: 192.0.2.21
    kubelet: { systemReserved: { memory: 2Gi } }
