# shellcheck shell=bash
# Holds this machine's lock for the operator named in the argument, for as long as that one sends lines.
# The time limit frees it when a connection dies without a word.

umask 077
exec 9>>/run/kubegen-operation.lock
if flock --wait 2 9; then
  echo "$1" >/run/kubegen-operation.lock
  echo "lock taken"
  while read -rt 90; do :; done
else
  holder=$(</run/kubegen-operation.lock)
  echo "lock held by ${holder:-somebody}"
fi
