# shellcheck shell=bash

# One line for each server that answers: its name, and the certificate that it presents, in base64.
served() {
  local name address certificate
  while read -r name address; do
    [[ -n $name ]] || continue
    certificate=$({ timeout 5 openssl s_client -connect "$address" </dev/null || true; } 2>/dev/null |
      openssl x509 -outform DER 2>/dev/null | base64 --wrap=0) || continue
    echo "$name $certificate"
  done <<<"$SERVERS"
}

# Takes a description, and the output of `openssl x509 -dates`.
judge() {
  local start=${2%%$'\n'*} end=${2##*$'\n'} left
  start=$(date --date="${start#*=}" +%s) end=$(date --date="${end#*=}" +%s)
  left=$((end - EPOCHSECONDS))
  if ((left <= WARN_DAYS * 86400 && left * 3 <= end - start)); then
    echo "$1 is valid only until $(date --utc --date="@$end" '+%F %R') UTC."
    due=1
  fi
}

check() {
  local due=0 name certificate dates
  while read -r name; do
    dates=$(openssl x509 -noout -dates -in "$name" 2>/dev/null) || continue
    judge "$name" "$dates"
  done < <(find -L "$KEY_DIR"/* -name '*.pem' ! -name '*-key.pem')
  while read -r name certificate; do
    judge "What $name serves" "$(base64 --decode <<<"$certificate" | openssl x509 -inform DER -noout -dates)"
  done < <(served)
  ((due == 0)) || echo "Run \`kubegen keys renew\`, then \`kubegen keys push\`."
  return "$due"
}

case ${1-} in
  served | check) "$1" ;;
  *)
    echo "usage: kubegen-certificates served | check" >&2
    exit 2
    ;;
esac
