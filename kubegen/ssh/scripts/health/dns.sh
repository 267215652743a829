# shellcheck shell=bash
# Sends the DNS query on standard input to the address in the argument, and prints the answer, if one comes.

query=$(base64 --wrap=0)
for _ in 1 2 3; do
  # A new port each time, so that a stale connection-tracking entry spoils only one attempt.
  { exec 3<>"/dev/udp/$1/53"; } 2>/dev/null || continue
  base64 --decode <<<"$query" >&3 2>/dev/null || continue
  if timeout 2 dd bs=4096 count=1 status=none <&3 2>/dev/null; then break; fi
done
