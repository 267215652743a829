# Looks at what a rotation of keys has reached, without any secret leaving the node.

# Names the pods whose projected file $1 lacks the text $2. Of a token, that means its header.
pods_behind() {
  for file in /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected/*/..data/*; do
    content=$(cat "$file" 2>/dev/null) || continue
    if [[ $1 == token ]]; then
      [[ $content == eyJ*.*.* ]] || continue
      content=$(basenc --base64url --decode <<<"${content%%.*}==" 2>/dev/null) || true
      # A Secret may project another issuer's token. Unlike most, Kubernetes' own name no type.
      [[ $content == *'"kid"'* && $content != *'"typ"'* ]] || continue
    elif [[ $file != */kube-api-access-*/..data/"$1" ]]; then
      continue
    fi
    [[ $content == *"$2"* ]] || cut -d / -f 6 <<<"$file"
  done
}
kubelet_certificate() { sed -n '/BEGIN CERT/,/END CERT/p' "/var/lib/kubelet/pki/kubelet-$1-current.pem" || true; }
renew_kubelet() { systemctl stop kubelet && rm -f /var/lib/kubelet/pki/kubelet-*.pem && systemctl start kubelet; }
secrets_keys() {
  kubegen-etcd ctl get /registry/secrets/ --prefix --print-value-only --command-timeout=120s |
    { grep -ao '^k8s:enc:secretbox:v1:key-[0-9a-f]*' || true; } | sort -u
}

"$@"
