# Three control planes, of which any one may fail, and two workers.
name: ha
kubernetesVersion: "1.36"
apiServer:
  endpoint: api.ha.example.org
  vip: 192.0.2.10
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  cp2: { role: control-plane, address: 192.0.2.12 }
  cp3: { role: control-plane, address: 192.0.2.13 }
  w1: { address: 192.0.2.21 }
  w2: { address: 192.0.2.22, system: aarch64-linux }
