# shellcheck shell=bash
# Starts etcd. A member without data bootstraps a cluster only when asked to: on a new disk, not even a sole member
# can tell that there never was one. Otherwise it waits, joins as a learner, and has itself promoted.

self=$ETCD_INITIAL_ADVERTISE_PEER_URLS

say() {
  [[ $1 == "${said-}" ]] || echo "$1"
  said=$1
}

ctl() { etcdctl --endpoints="$endpoint" --dial-timeout=2s --command-timeout=5s "$@"; }

# Sets $endpoint to a peer that is part of a quorum, and $members to its list.
find_quorum() {
  while read -r _ _ endpoint; do
    members=$(ctl member list 2>/dev/null) && return
  done <"$PEERS"
  return 1
}

# Sets $id, $state, $name, $peer, $client and $learner from the entry with our name or our URL.
find_entry() {
  while IFS='|' read -r id state name peer client learner; do
    [[ $name == "$ETCD_NAME" || $peer == "$self" ]] && return
  done <<<"${members//, /|}"
  return 1
}

# Takes one step towards membership, and succeeds when etcd can start.
join() {
  if ! find_quorum; then
    say "Waiting for a quorum to join. To bootstrap a new cluster, run \`kubegen-etcd bootstrap\` on one member."
  elif ! find_entry; then
    ctl member add "$ETCD_NAME" --peer-urls="$self" --learner &>/dev/null && join && return
    say "Waiting for the cluster to take a learner: it takes one at a time, and only while it is healthy."
  elif [[ $state == unstarted ]]; then
    ETCD_INITIAL_CLUSTER=
    while IFS='|' read -r id _ name peer _; do
      [[ $peer == "$self" ]] && name=$ETCD_NAME
      ETCD_INITIAL_CLUSTER+="${ETCD_INITIAL_CLUSTER:+,}${name:-$id}=$peer"
    done <<<"${members//, /|}"
    echo "Joining as a learner: $ETCD_INITIAL_CLUSTER"
    return
  elif [[ $name != "$ETCD_NAME" || $peer != "$self" ]]; then
    say "The member $name at $peer clashes with this one, $ETCD_NAME at $self. Remove it first."
  elif endpoint=$client ctl endpoint status &>/dev/null; then
    say "Another machine answers as $name at $client, so its entry stays."
  else
    say "Replacing the silent entry $id, whose data this member has lost."
    ctl member remove "$id" &>/dev/null
  fi
  return 1
}

bootstrap() {
  echo "Bootstrapping a new cluster."
  # With a token of its own, it can never be taken for an earlier cluster of the same members.
  ETCD_INITIAL_CLUSTER_TOKEN=$(</proc/sys/kernel/random/uuid)
  ETCD_INITIAL_CLUSTER=$ETCD_NAME=$self
  ETCD_INITIAL_CLUSTER_STATE=new
  export ETCD_INITIAL_CLUSTER ETCD_INITIAL_CLUSTER_STATE ETCD_INITIAL_CLUSTER_TOKEN
}

has_data() { [[ -d $DATA_DIR/member/wal ]]; }

# Runs beside etcd at every start, since a learner may have been stopped before its promotion.
settle() {
  until has_data; do sleep 0.2; done
  touch "$WAS_MEMBER"
  rm -f "$BOOTSTRAP_REQUEST"
  # A learner refuses to list the members.
  until endpoint=${ETCD_ADVERTISE_CLIENT_URLS%%,*} ctl member list &>/dev/null; do
    if find_quorum && find_entry && [[ $learner == true ]] && ctl member promote "$id" &>/dev/null; then
      echo "Promoted to a voting member."
    fi
    sleep 1
  done
}

until [[ $(ip -oneline address show to "$ADDRESS" -tentative) ]]; do
  say "Waiting for this host to have the address $ADDRESS."
  sleep 1
done

until has_data; do
  if [[ -e $BOOTSTRAP_REQUEST ]]; then
    bootstrap
    break
  fi
  join && break
  sleep 1
done

(settle &)
exec etcd
