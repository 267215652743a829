# Reads and writes files for the operator.

replace() { mkdir -p "${1%/*}" && cat >"$1.next" && sync "$1.next" && mv "$1.next" "$1"; }
mark_private() { mkdir -p "$(dirname "$1")" && umask 077 && mkdir -p "$1" && touch "$1/$2" && sync "$1"; }
pack() { cd "$1" && tar -ch --hard-dereference -- *; }
list() { [[ ! -d $1 ]] || find -L "$1" -maxdepth 1 -type f -name "$2" ! -name '.*' -printf '%Ts %s %f\n'; }

"$@"
