#!/usr/bin/env bash
# The real nix, which answers kubegen's question about a host once for each state of the flake.
set -euo pipefail

[[ " $* " == *" .#nixosConfigurations "* && " $* " != *" --impure "* ]] || exec "$LAB_NIX" "$@"

state=$(find . -type f ! -name cluster.yaml ! -name cluster.lock.json -exec sha256sum {} + | sort)
note=$LAB_ANSWERS/$(sha256sum <<<"$* $state" | cut -c -64)
if [[ ! -e $note ]]; then
  mkdir -p "$LAB_ANSWERS"
  "$LAB_NIX" "$@" >"$note.$$"
  mv "$note.$$" "$note"
fi
cat "$note"
