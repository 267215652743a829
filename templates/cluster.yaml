# A kubegen inventory. `kubegen validate` checks it, and `kubegen schema` describes every key.
name: $name
kubernetesVersion: "$version"
$hosts
# With several control planes, give kubectl one address for the API. The nodes need neither key.
# apiServer:
#   endpoint: api.example.org
#   vip: 192.0.2.10

# The ranges cannot change once the cluster has run. These defaults hold 256 nodes.
# network:
#   pods: 10.244.0.0/16
#   services: 10.96.0.0/16
#   tunnel: wireguard  # encrypts the pods' traffic, and lets it cross routers

addons:
  localStorage: true  # volume claims get a folder on their node
  loadBalancer: true  # LoadBalancer Services get the nodes' addresses
  # traefik: true  # Ingress, on ports 80 and 443
  # metricsServer: true  # kubectl top

etcd:
  defragment: weekly  # members with little to free are skipped
  # snapshots:  # without an upload, they are lost with the machines
  #   upload: { to: "backups:etcd", configFile: /run/secrets/rclone.conf, recipients: operator.pub }

# Lets pods scrape etcd, the scheduler, the controller manager and kube-proxy.
# metrics: true

# Stricter defaults, based on the CIS benchmark. Pods may then not use the host unless their namespace says so.
# hardening: cis

# Node settings go under `defaults`, a pool or a node; the later wins.
# defaults:
#   persistence: /persist  # if the root file system is wiped at boot
# pools:
#   general: { count: 3, firstAddress: 192.0.2.30, labels: { tier: general } }

# Your machines, each with its IPv4 address, its IPv6 address, or a list of both.
# One control plane is a whole cluster; three survive the loss of one.
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  w1: { address: 192.0.2.21 }
