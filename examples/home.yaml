# One machine for real applications, with NetworkPolicy, local volumes and LoadBalancer Services.
name: home
addons: { localStorage: true, loadBalancer: true }
nodes:
  one: { role: control-plane, address: 192.0.2.11/24 }
