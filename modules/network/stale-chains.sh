# When an endpoint goes, kube-proxy empties its chain at once and deletes it later. A kube-proxy that starts in
# between takes the empty chain for a finished one, and refuses that endpoint's traffic for good if it returns.

for family in ip ip6; do
  opened=''
  while read -r word name _; do
    if [[ $word == '}' && $opened == endpoint-* ]]; then
      nft delete chain "$family" kube-proxy "$opened" || true
    fi
    opened=''
    [[ $word != chain ]] || opened=$name
  done < <(nft list table "$family" kube-proxy 2>/dev/null)
done
