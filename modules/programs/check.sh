# shellcheck disable=SC2154
# Runs the arguments, and fails if that program stops at its flags or settings. It is past them when it exits
# with 0, says $READY, or misses something that only a node has.

# The API server reads its admission settings only once it has keys and an etcd.
if [[ $KEYS ]]; then
  openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out key
  openssl req -x509 -config /dev/null -subj /CN=check -key key -out certificate
  for name in $KEYS; do
    if [[ $name == *-key.pem ]]; then cp key "$name"; else cp certificate "$name"; fi
  done
  etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=50 \
    --{listen,advertise}-client-urls=unix://etcd:1 --{listen,initial-advertise}-peer-urls=unix://etcd:2 \
    --initial-cluster=default=unix://etcd:2 &>/dev/null &
  etcd=$!
  until [[ -e etcd:1 ]] || ! kill -0 "$etcd"; do sleep 0.05; done
fi

touch log
env "$@" &>log &
for ((tenths = 0; ; tenths++)); do
  kill -0 $! 2>/dev/null || break
  if ((tenths > 600)) || { [[ $READY ]] && grep -q "$READY" log; }; then kill -KILL $! || true; fi
  sleep 0.1
done
status=0
wait $! || status=$?
[[ -z $KEYS ]] || kill -KILL "$etcd" || true

of_the_node='no such file or directory|permission denied|read-only file system|address already in use|assign requested address'
if ((status != 0 && status != 137)) && ! tail -n 2 log | grep -Eq "$of_the_node"; then
  grep -Ev '^(I[0-9]{4} |[[:space:]]+-|[{]"level":"info")' log | tail -n 25 | cut -c -1000
  echo "$PROGRAM would not start with these flags and settings."
  exit 1
fi
grep -E 'lenient decoding|unrecognized environment variable.*=[^"]' log || true
touch "$out"
