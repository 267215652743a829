# shellcheck shell=bash
# Decides, before each start of k3s, whether it joins a server or founds the cluster. Left alone, a server without
# data founds one. k3s would also exit, and so fail a switch, while the server that it joins is not up.
#
#   check    for k3s.service: writes the decision. If there is none yet, it fails and starts `wait`
#   wait     starts k3s once there is one
#
# Each line of $SERVERS holds another server's name, address and URL.

state=/var/lib/rancher/k3s/server

has_data() { [[ -d $DATA_DIR/member/wal ]]; }

# After the first start the datastore's copies rule, and k3s stops if it finds newer files.
place_cas() {
  local file name
  for file in $CA_FILES; do
    name=${file##*/}
    name=$state/tls/${name/#etcd-/etcd/}
    [[ -e $name ]] || install -D -m 600 "$KEY_DIR/$file" "$name" || return
  done
}

drop_in() {
  local file=/etc/rancher/k3s/config.yaml.d/10-kubegen-$1.yaml
  rm -f "$file"
  [[ -z $3 ]] || { mkdir -p "${file%/*}" && echo "$2: \"$3\"" >"$file"; }
}

# The settings that depend on what is on the machine.
complete_settings() {
  local interface='' mirrors=$MIRRORS
  # Left alone, flannel takes the interface of the default route, which may be another link.
  if [[ $FIND_INTERFACE == true ]] && ! read -r _ interface _ < <(ip -oneline address show to "$ADDRESS" -tentative); then
    echo "Waiting for the address $ADDRESS."
    return 1
  fi
  [[ ! -e /etc/rancher/k3s/registries.yaml ]] || mirrors=
  drop_in interface flannel-iface "$interface" && drop_in mirrors private-registry "$mirrors"
}

# The first server that answers this path.
answering() {
  local server token
  token=$(<"$KEY_DIR/$TOKEN")
  while read -r _ _ server; do
    if curl --config - --silent --fail --globoff --noproxy '*' --max-time 3 --cacert "$KEY_DIR/$CA" \
      --output /dev/null "$server$1" <<<"user = \"$TOKEN_USER:${token#K10*::*:}\""; then
      echo "$server"
      return
    fi
  done <"$SERVERS"
  return 1
}

note_membership() {
  rm -f "$BOOTSTRAP_REQUEST"
  [[ -e $WAS_MEMBER ]] || { install -D /dev/null "$WAS_MEMBER" && sync "${WAS_MEMBER%/*}"; }
}

# Only the founder, on a machine that has never run k3s, and unless kubegen has told it to join.
founds_unasked() {
  [[ $FOUNDER == true && ! -e $WAS_MEMBER && ! -e /etc/rancher/node/password && ! -e $KEY_DIR/$JOIN_ONLY ]]
}

# Prints k3s' environment, or fails and prints why it must wait.
decide() {
  local server
  complete_settings || return
  [[ $ROLE == agent ]] || place_cas || return
  # With a server's URL, k3s would let itself in again.
  if [[ -e $DATA_DIR/tombstone ]]; then
    echo "This server was removed from etcd, and stays out. To have it back, run \`kubegen remove NODE\`, render and deploy."
    return 1
  fi
  server=$(answering "$READY_PATH") || server=
  if has_data; then
    note_membership
    [[ $server ]] || read -r _ _ server <"$SERVERS" || true
    echo "K3S_URL=$server"
  elif [[ $server ]]; then
    echo "K3S_URL=$server"
  elif [[ $ROLE == agent ]] || answering /ping >/dev/null; then
    echo "Waiting until a server is ready."
    return 1
  elif [[ -e $BOOTSTRAP_REQUEST ]] || founds_unasked; then
    touch "$BOOTSTRAP_REQUEST" # for the next try, if this start fails early
    echo K3S_CLUSTER_INIT=true
  else
    echo "Waiting for a server to join. If none has data, run \`kubegen bootstrap\` or \`kubegen etcd restore SNAPSHOT\`."
    return 1
  fi
}

said=
decided() {
  local answer
  if answer=$(decide); then
    echo "$answer" >"$ENVIRONMENT_FILE"
    return
  fi
  [[ $answer == "$said" ]] || echo "$answer"
  said=$answer
  return 1
}

umask 077
mkdir -p "${ENVIRONMENT_FILE%/*}"
case $1 in
  check)
    decided || { systemctl restart --no-block kubegen-k3s && exit 1; }
    ;;
  wait)
    until decided; do sleep 2; done
    systemctl start --no-block k3s
    [[ $ROLE == server ]] || exit 0
    until has_data; do sleep 1; done
    note_membership
    ;;
esac
