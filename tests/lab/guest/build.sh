#!/usr/bin/env bash
# Runs a derivation's buildCommand on the Debian tree, in a mount namespace that the caller has made.
# shellcheck disable=SC2154 # The derivation's attributes are in the environment.
set -euo pipefail

if [ $# -gt 0 ]; then
  tree=$1 store=$2 build=$3
  mkdir -p "$tree/nix/store"
  mount --bind -o ro "$tree" "$tree"
  mount --bind "$store" "$tree/nix/store"
  mount --bind "$build" "$tree/tmp"
  mount --rbind /dev "$tree/dev"
  mount --bind /proc "$tree/proc"
  cp "$0" "$build/.build.sh"
  exec chroot "$tree" /bin/bash /tmp/.build.sh
fi

# What short builds use of stdenv. A node has /usr/bin/env, so shebangs work as they are.
runHook() { eval "${!1-}"; }
patchShebangs() { sed -i '1s|^#! */usr/bin/env bash|#!/bin/bash|' "$@"; }

for input in ${nativeBuildInputs-} ${buildInputs-}; do PATH=$input/bin:$PATH; done
cd /tmp
set +u
eval "$buildCommand"
