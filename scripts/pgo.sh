#!/usr/bin/env bash
# Renews cmd/rota/default.pgo, by which go build optimises the binary. A stale
# profile does no harm, but it stops helping the functions that have changed.
set -euo pipefail
cd "$(dirname "$0")/.."
go=${GO:-go}
out=profiles/pgo
rm -rf "$out"

for load in mqtt:shared mqtt:durable mqtt:wildcard mqtt:pairs amqp:shared amqp:durable; do
	GOFLAGS="$("$go" env GOFLAGS) -trimpath -pgo=off" "$go" run ./perf/profile \
		-out "$out" -protocol "${load%:*}" -scenario "${load#*:}" -seconds 8 >/dev/null
done

# Naming the binary keeps this machine's path to it out of the profile.
cd "$out"
"$go" tool pprof -proto rota ./*-cpu.pprof >merged.pgo
mv merged.pgo ../../cmd/rota/default.pgo
