# Holds this machine's lock for the operator named in the argument, and answers each line that one sends.
# The time limit frees it when a connection dies without a word.

umask 077
exec 9>>/run/kubegen-operation.lock
if flock --wait 2 9; then
  echo "$1" >/run/kubegen-operation.lock
  echo "taken"
  while read -rt 90; do echo "taken"; done
else
  holder=$(</run/kubegen-operation.lock)
  echo "held by ${holder:-somebody}"
fi
