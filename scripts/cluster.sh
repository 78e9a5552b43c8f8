#!/usr/bin/env bash
# Runs three nodes on this machine until interrupted, with a secret and data that last as long.
# Usage: cluster.sh ROTA [FLAG...]
set -eu
rota=$1
shift
host=${ROTA_CLUSTER_HOST:-127.0.0.1}
data=$(mktemp -d)
nodes=
trap 'trap "" INT TERM HUP; kill $nodes 2>/dev/null || true; wait; rm -rf "$data"' EXIT
trap 'exit 0' INT TERM HUP

ROTA_CLUSTER_KEY=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export ROTA_CLUSTER_KEY
for i in 0 1 2; do
	name=node$((i + 1)) mqtt=$host:$((1883 + i)) amqp=$host:$((5672 + i)) admin=$host:$((9089 + i))
	mkfifo "$data/$name.log"
	# It outlasts Ctrl-C, to show the node's last lines.
	(trap '' INT TERM HUP && while IFS= read -r line; do printf '%s %s\n' "$name" "$line"; done) <"$data/$name.log" &
	# In a process group of its own, or Ctrl-C and the trap would be two signals, which stop a node at once.
	set -m
	"$rota" serve --data "$data/$name" --mqtt "$mqtt" --amqp "$amqp" --admin "$admin" \
		--node "$name" --cluster "$host:$((9104 + 10 * i))" --join "$host:9104,$host:9114,$host:9124" --expect 3 \
		"$@" >"$data/$name.log" 2>&1 </dev/null &
	set +m
	nodes="$nodes $!"
	echo "$name: process $!, mqtt://$mqtt, amqp://$amqp, http://$admin"
done

# The others go on if one is killed, so that a failure can be tried out.
status=0
for node in $nodes; do
	wait "$node" || status=1
done
exit $status
