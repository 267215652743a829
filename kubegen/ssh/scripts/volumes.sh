# shellcheck shell=bash
# Names the pods whose projected file $1 lacks the text $2. Of a token, that means its header.

shopt -s nullglob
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
