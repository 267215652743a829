#!/usr/bin/env bash
# The operator's `nix`: the real one, except that it builds in the store that has the substitutes.
set -euo pipefail
export XDG_CACHE_HOME=$LAB_CACHE

case " $* " in
  *" --store "* | *" --dry-run "*) ;;
  *" build "*) KUBEGEN_INPUTS=$LAB_INPUTS HOME=$LAB_HOME exec "$LAB_PYTHON" -m tests.nixos.store "$@" ;;
  *" copy "* | *" path-info "*) exec "$LAB_NIX" "$@" --store "$LAB_STORE" ;;
esac
exec "$LAB_NIX" "$@"
