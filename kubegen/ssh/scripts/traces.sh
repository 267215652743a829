# Lists what a cluster leaves on a machine, whoever set it up. The argument is the node's key folder.

for path in "$1"/{kube,etcd}/ca.pem /var/lib/etcd/member /var/lib/kubelet/pods/* /var/lib/kubernetes/secrets \
  /var/lib/rancher/{k3s,rke2}/agent /var/lib/k0s /etc/kubernetes/kubelet.conf; do
  [[ ! -e $path ]] || echo "${path%/pods/*}"
done | uniq
