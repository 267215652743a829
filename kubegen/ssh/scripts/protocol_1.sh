# Ends probe.sh on a system from before kubegen-node, with the commands that such a system has.

ctl() { kubegen-etcd ctl --dial-timeout=2s --command-timeout=3s --write-out=json "$@"; }
report problems kubegen-health
report api kubegen-kubectl get --request-timeout=5s --raw=/readyz
if [[ -d $ETCD_DIR/member/wal ]] && systemctl is-active --quiet etcd; then
  report etcd-status ctl endpoint status
  report etcd-members ctl member list
elif [[ -d $K3S/db/etcd/member/wal ]] && systemctl is-active --quiet k3s; then
  report etcd-status ctl endpoint status
  report k3s-members curl --silent --fail --noproxy '*' --max-time 5 --cacert "$K3S/tls/server-ca.crt" https://127.0.0.1:6443/db/info
fi
