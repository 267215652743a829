# One machine that runs real applications: policies hold, volumes bind, and a LoadBalancer gets its address.
name: home
network: { policy: true }
addons: { localStorage: true, loadBalancer: true }
nodes:
  one: { role: control-plane, address: 192.0.2.11/24 }
