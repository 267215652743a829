# Makes the tar archive on standard input the node's keys, under the folder given as the argument.
#
#   .set-XXXXXX/    one whole set, with its checksums in .sums
#   .current        a link to the set in use, replaced by one rename
#   etcd, kube      links into .current

shopt -s nullglob
mkdir -p "$(dirname "$1")"
umask 077
mkdir -p "$1"
cd "$1" || exit
exec 9>/run/kubegen-keys.lock
flock 9

set=$(mktemp -d .set-XXXXXX)
trap '[[ .current -ef $set ]] || rm -rf "$set"' EXIT
tar -xf - -C "$set"
# An archive from `keys export` has no checksums.
[[ -e $set/.sums ]] || (cd "$set" && find -- * -type f -exec sha256sum {} + >.sums)
(cd "$set" && sha256sum --check --quiet --strict .sums)
if command -v kubegen-epoch >/dev/null; then kubegen-epoch check "$set/epoch"; fi

# A decrypted file stays while a system that reads it could be switched back to.
# Files that somebody else has put beside ours stay too, also in a folder that the new set lacks.
stays() {
  if [[ $1 == decrypted/* ]]; then
    grep -qsF "$1" /run/{current,booted}-system/etc/kubegen/node /nix/var/nix/profiles/system-*/etc/kubegen/node
  elif grep -qsxF "$1" <(cut -c 67- .current/.sums 2>/dev/null); then
    return 1
  fi
}
for top in "$set"/*/ .current/*/; do
  top=$(basename "$top")
  for from in . .current; do
    [[ -d $from/$top ]] || continue
    while IFS= read -rd '' file; do
      [[ -e $set/$file ]] || ! stays "$file" || (cd "$from" && cp -a --parents "$file" "$1/$set")
    done < <(cd "$from" && find -H "$top" ! -type d -print0)
  done
done

sync --file-system "$set"
ln -sfn "$set" .next
mv -T .next .current

for top in "$set"/*; do
  top=${top##*/}
  [[ $(readlink "$top") != ".current/$top" ]] || continue
  # A plain folder, as from `keys export`, cannot be replaced by one rename.
  [[ ! -e $top ]] || mv -T "$top" "$(mktemp -d .set-XXXXXX)/$top"
  ln -sfn ".current/$top" "$top"
done
for top in *; do
  [[ -e $top || $(readlink "$top") != ".current/$top" ]] || rm "./$top"
done
for old in .set-*; do
  [[ $old == "$set" ]] || rm -rf "$old"
done
sync --file-system .

exec 9>&-
# It complains of files that only the running system wants, which the switch is about to replace.
if command -v kubegen-keys >/dev/null; then kubegen-keys load || true; fi
