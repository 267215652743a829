# Snapshots of the etcd inside k3s, and the steps of a restore, through k3s' own commands.
# Flags have the names that they have in config.yaml, since k3s refuses two forms of one flag.

# shellcheck source=/dev/null
source /etc/kubegen/node
umask 077
state=/var/lib/rancher/k3s/server
staged=$state/db/kubegen-restore.db

refuse() {
  echo "$1" >&2
  exit 1
}

# k3s reports success also when the server has saved nothing.
print() {
  local said
  folder=$(mktemp -d $state/db/.kubegen-XXXXXX)
  trap 'rm -rf "$folder"' EXIT
  said=$(k3s etcd-snapshot save --name=kubegen --etcd-snapshot-dir="$folder" --etcd-snapshot-compress=false \
    --etcd-s3=false 2>&1) || refuse "$said"
  cat "$folder"/kubegen-* 2>/dev/null || refuse "k3s has saved no snapshot. See: journalctl -u k3s"
}

stage() {
  mkdir -p "${staged%/*}"
  cat >"$staged"
}

# The first unit would start k3s again.
stop() {
  systemctl stop kubegen-k3s kubegen-apply k3s
  ! systemctl is-active --quiet kubegen-restore || systemctl stop kubegen-restore
}

# Its own snapshots stay where they are. Without `cred` it takes the snapshot's keys; it would stop at newer ones.
aside() {
  rm -f $state/db/reset-flag /run/kubegen-k3s/bootstrap
  touch "$KEY_DIR/.join-only"
  [[ ! -e $state/cred ]] || mv -T $state/cred "$state/cred.$1"
  [[ ! -e $state/db/etcd ]] || { mv -T $state/db/etcd "$state/db/etcd.$1" && echo "$state/db/etcd.$1"; }
  sync --file-system $state
}

# In a unit, so that a run which was cut off can be found and stopped. The argument is how long it may take.
reset() {
  local said token=$KEY_DIR/k3s/server-token
  # For a restore k3s insists on this file, also when it is given a token-file.
  [[ -e $state/token ]] || cp "$token" $state/token
  if ! said=$(systemd-run --unit=kubegen-restore --quiet --collect --wait --pipe --property=RuntimeMaxSec="$1" \
    "$(command -v k3s)" server --cluster-reset --cluster-reset-restore-path="$staged" --etcd-s3=false \
    --token-file="$token" --agent-token-file="$KEY_DIR/k3s/agent-token" 2>&1 </dev/null) ||
    [[ ! -e $state/db/reset-flag || ! -d $state/db/etcd/member/wal ]]; then
    refuse "$(tail -n 15 <<<"$said" | cut -c -300)"$'\n'"k3s has not restored the snapshot"
  fi
  rm "$staged"
}

start() {
  systemctl restart kubegen-k3s
  systemctl start kubegen-apply
}

"$@"
