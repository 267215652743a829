# Asks a machine about its Nix store.

nix() { command nix --extra-experimental-features nix-command "$@"; }
# Prints the free bytes, and those of the paths on standard input that the store lacks.
room() { df --block-size=1 --output=avail /nix/store | tail -n 1 && xargs -r nix-store --check-validity --print-invalid; }
trust() { [[ $(nix config show require-sigs) != true ]] || sudo -u "$1" nix --extra-experimental-features nix-command store info --json || true; }
has() { [[ ! -e $1 ]] || echo yes; }

"$@"
