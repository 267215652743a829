# shellcheck disable=SC2154
# Makes a VM test's keys. vm-test.nix appends a call for each entry of the catalogue.

new_key() { openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1"; }

certificate() {
  local stem=$1 subject=$2
  new_key "$stem-key.pem"
  openssl req -x509 -config /dev/null -days 36500 -key "$stem-key.pem" -subj "$subject" -out "$stem.pem" "${@:3}"
}

ca() {
  certificate "$1" "/CN=$2" -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
  cp "$1.pem" "$1-signer.pem"
}

leaf() {
  local stem=$out/$1 ca=$2 subject=$3 usages=$4 names=$5
  mkdir -p "${stem%/*}"
  certificate "$stem" "$subject" -CA "$ca.pem" -CAkey "$ca-key.pem" \
    -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature \
    -addext "extendedKeyUsage=$usages" ${names:+-addext "subjectAltName=$names"}
}

token() {
  local id secret
  id=$(openssl rand -hex 3) secret=$(openssl rand -hex 8)
  echo "$id.$secret" >token
  copy "$1/$2" token
  cat >>tokens.json <<JSON
---
{ "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
  "metadata": { "name": "bootstrap-token-$id", "namespace": "kube-system" },
  "stringData": { "token-id": "$id", "token-secret": "$secret", "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:kubegen:$1" } }
JSON
}

wireguard() {
  openssl genpkey -algorithm X25519 -out wireguard.pem
  echo "0 $(openssl pkey -in wireguard.pem -outform DER | tail -c 32 | base64)" >wireguard-keys
  echo "0 $1 $(openssl pkey -in wireguard.pem -outform DER -pubout | tail -c 32 | base64)" >>wireguard-peers
  copy "$1/$2" wireguard-keys
}

join_token() {
  local text=${2/'{ca}'/$(sha256sum kubernetes-ca.pem | cut -d ' ' -f 1)}
  echo "${text/'{secret}'/$(openssl rand -hex 32)}" >"$1"
}

copy() { install -D -m 644 "$2" "$out/$1"; }

openssl genrsa -traditional -out service-account-key.pem 2048 # k3s takes no other kind
openssl pkey -in service-account-key.pem -pubout -out service-account.pem
cat >encryption.json <<JSON
{ "apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [{
  "resources": ["secrets"],
  "providers": [{ "secretbox": { "keys": [{ "name": "test", "secret": "$(openssl rand -base64 32)" }] } }]
}] }
JSON
