# k3s with three servers, an agent, and its own Traefik.
name: edge
distribution: k3s
kubernetesVersion: "1.35"
apiServer: { vip: 192.0.2.10 }
addons: { traefik: true }
k3s:
  disable: local-storage
  settings: { embedded-registry: true }
pools:
  server: { role: server, count: 3, firstAddress: 192.0.2.11 }
nodes:
  agent: { address: 192.0.2.21 }
