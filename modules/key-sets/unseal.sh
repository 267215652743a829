# shellcheck shell=bash
# Installs the set in $ARCHIVE or $SEALED, unless the node has it or a newer. The arguments are its identities.

identities=()
for identity in "$@"; do
  [[ ! -s $identity ]] || identities+=("--identity=$identity")
done
decrypt() { if [[ $ARCHIVE ]]; then cat "$ARCHIVE"; else age --decrypt "${identities[@]}" "$SEALED"; fi; }

if ! offered=$(decrypt | tar -xO epoch); then
  echo "Cannot read ${ARCHIVE:-$SEALED}. After a change of the host key, set \`ssh.hostKey\` and render again." >&2
  exit 1
fi

# A rollback brings an old ciphertext. That is no failure: the node goes on with the keys that it has.
file=$(mktemp)
trap 'rm -f "$file"' EXIT
echo "$offered" >"$file"
kubegen-epoch check "$file" || exit 0

if [[ -s $KEY_DIR/epoch ]] && (cd "$KEY_DIR" && sha256sum --check --status .current/.sums 2>/dev/null); then
  read -r cluster number _ revision <"$file"
  read -r own_cluster own_number _ own_revision <"$KEY_DIR/epoch"
  if [[ $cluster == "$own_cluster" ]] && ((number < own_number || (number == own_number && revision <= own_revision))); then
    exit 0
  fi
fi
decrypt | kubegen-keys-install "$KEY_DIR"
