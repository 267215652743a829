# shellcheck shell=bash
# Installs the set in $ARCHIVE or $SEALED, unless the node has those very files, or newer ones.
# The arguments are its identities.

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

# An archive from `keys export` has no checksums, so they are made here.
# shellcheck disable=SC2016 # tar sets the variable
sums() { decrypt | tar -x --exclude=.sums --to-command='echo "$(sha256sum | cut -c -64)  $TAR_FILENAME"'; }
holds() { (cd "$KEY_DIR" && sha256sum --check --status "$1") 2>/dev/null; }

if sums | holds -; then exit 0; fi
if [[ -s $KEY_DIR/epoch ]] && holds .current/.sums; then
  read -r cluster number _ revision <"$file"
  read -r own_cluster own_number _ own_revision <"$KEY_DIR/epoch"
  if [[ $cluster == "$own_cluster" ]] && ((number < own_number || (number == own_number && revision < own_revision))); then
    echo "Not installing the keys that came with this system: this node has had newer ones, or was removed since." \
      "\`kubegen keys push\` installs the key store's."
    exit 0
  fi
fi
decrypt | kubegen-keys-install "$KEY_DIR"
