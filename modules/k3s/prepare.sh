# shellcheck shell=bash
# Puts the CAs in place, decides whether k3s bootstraps or joins, and then starts it. k3s itself would exit, and
# so fail a switch, while its server is not up.

state=/var/lib/rancher/k3s/server

# After the first start the datastore's copies rule, and k3s stops if it finds newer files.
place_cas() {
  local file name
  for file in "$CREDENTIALS_DIRECTORY"/k3s-*; do
    name=${file##*/k3s-}
    [[ -e $state/tls/${name/#etcd-/etcd/} ]] || install -D -m 600 "$file" "$state/tls/${name/#etcd-/etcd/}"
  done
}

decide() {
  local server
  if [[ -d $state/db/etcd/member ]]; then
    echo K3S_CLUSTER_INIT=true # with data, this only means "use etcd"
    return
  fi
  for server in $SERVERS; do
    if curl --silent --fail --globoff --max-time 3 --cacert "$CA" --output /dev/null "$server/ping"; then
      echo "K3S_URL=$server"
      return
    fi
  done
  # A founder that has lost its data joins like any other, if it can reach another server.
  [[ $FOUNDER == true && ! -e /etc/rancher/node/password ]] && echo K3S_CLUSTER_INIT=true
}

# Left alone, flannel takes the interface of the default route, which may be another link.
name_interface() {
  local interface file=/etc/rancher/k3s/config.yaml.d/10-kubegen-interface.yaml
  rm -f "$file"
  [[ $FIND_INTERFACE == true ]] || return 0
  until read -r _ interface _ < <(ip -oneline address show to "$ADDRESS" -tentative); do sleep 1; done
  mkdir -p "${file%/*}"
  echo "flannel-iface: \"$interface\"" >"$file"
}

name_interface
[[ $ROLE == agent ]] || place_cas
until decision=$(decide); do
  [[ ${waiting-} ]] || echo "Waiting for a server to join: $SERVERS"
  waiting=yes
  sleep 2
done
mkdir -p "${ENVIRONMENT_FILE%/*}"
echo "$decision" >"$ENVIRONMENT_FILE"
systemctl start --no-block k3s
