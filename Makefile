GO        ?= go
FUZZTIME  ?= 30s
LINT_VERSION := 2.12.2
LINT_DIR     := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
LINTER       ?= $(LINT_DIR)/bin/golangci-lint

.PHONY: build dist cluster test race lint fuzz crash chaos soak
.PHONY: bench compare scale growth idle backlog join failover profile pgo

# Profile-guided optimisation would have the checks compile everything a second time.
test race lint fuzz: export GOFLAGS := $(shell $(GO) env GOFLAGS) -pgo=off

build:
	$(GO) build -o bin/rota ./cmd/rota

# Archives, Debian packages and their checksums. The script lists its variables.
dist:
	@GO='$(GO)' scripts/dist.sh

# Three nodes on this machine, until interrupted.
cluster: build
	@scripts/cluster.sh bin/rota $(ARGS)

# The poison tag makes the engine spoil released buffers, so that a use after
# release shows. The race detector makes the real binary several times slower, so
# of the end-to-end tests it gets those that cross loops the most, and make race
# the rest. Their packages take turns, or Java and Chromium would starve the
# clusters. The allocation gates in perf need a run without it, and the
# simulations, which have one goroutine, gain nothing from it.
SIMULATED := $(sort $(dir $(shell grep -rl --include='*_test.go' '^func Test.*Simulation' .)))
RACE_E2E := ComeAndGo|BecomesDurable|PubSubEachKey|PubSubKeyMoves|MQTTRevokedRight|AMQPTransactions$$|FullSubscriptionPauses|AcrossRoundRobin
test:
	@set -e; race=-race; \
	if [ "$$($(GO) env CGO_ENABLED)" != 1 ] || ! command -v $$($(GO) env CC | cut -d' ' -f1) >/dev/null; then \
		echo "No C compiler, or cgo is off: testing without the race detector."; \
		race=; export CGO_ENABLED=0; \
	fi; \
	units=$$($(GO) list ./... | grep -v -e /internal/e2e -e /perf); \
	set -x; $(GO) test $$race -tags poison -skip Simulation $$units; \
	$(GO) test -tags poison -run Simulation $(SIMULATED); \
	$(GO) test -tags poison -p 1 ./internal/e2e/...; \
	[ -z "$$race" ] || $(GO) test -race -tags poison -run '$(RACE_E2E)' ./internal/e2e; \
	$(GO) test ./perf/...
	@$(GO) test -tags poison -v -run '^TestTools$$' ./internal/e2e/jms ./internal/e2e/console | grep -o 'Skipped.*' || true

race:
	$(GO) test -race -tags poison -timeout 30m ./internal/e2e/...

lint: $(LINTER)
	$(GO) vet ./...
	$(GO) vet -tags poison ./engine/... ./internal/cluster/...
	GOOS=darwin CGO_ENABLED=0 $(GO) vet ./...
	$(GO) tool preprofile -i cmd/rota/default.pgo >/dev/null
	$(LINTER) run --allow-parallel-runners ./...

# Building the linter takes minutes, so conda-forge's build is used where micromamba can get it.
$(LINT_DIR)/bin/golangci-lint:
	{ command -v micromamba && micromamba create -q -y -p "$(LINT_DIR)" -c conda-forge --override-channels golangci-lint=$(LINT_VERSION); } || \
		GOBIN="$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

# go test fuzzes one target at a time. Its list gives a package's targets, then "ok PACKAGE".
# By default it would spend up to a minute shrinking each new input, which is most of a run.
fuzz:
	@set -e; list=$$($(GO) test -tags poison -list '^Fuzz' ./...) || { echo "$$list"; exit 1; }; \
	echo "$$list" | awk '/^Fuzz/ { t[n++] = $$1 } /^ok/ { for (i = 0; i < n; i++) print $$2, t[i]; n = 0 }' | \
	while read -r package target; do \
		echo "$$package: $$target"; \
		$(GO) test -tags poison -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "$$package" || exit 1; \
	done

# The long runs of the crash tests: SIGKILL under load, and simulated power cuts.
crash:
	ROTA_KILLS=220 $(GO) test -count=1 -timeout 30m -v -run '^TestCrashUnderLoad$$' ./internal/e2e
	ROTA_SIM_CUTS=10000 $(GO) test -count=1 -timeout 30m -v -run '^Test(Crash|Replica)Simulation$$' ./internal/store

# Faults on a cluster of real processes, and then on a simulated one.
CHAOS ?= 30m
SEED  ?= 1
chaos:
	$(GO) test -count=1 -timeout 0 -v -run '^TestRandomFaults$$' ./internal/e2e/chaos -chaos $(CHAOS) -seed $(SEED)
	ROTA_SIM_SEEDS=1000 ROTA_SIM_SCENARIOS=20 $(GO) test -count=1 -timeout 30m ./internal/cluster/partition

# Mixed load on one broker, which must lose nothing and end up holding what it began with.
SOAK ?= 30m
soak:
	$(GO) test -count=1 -timeout 0 -v ./internal/e2e/soak -soak $(SOAK) -seed $(SEED)

bench: build
	bin/rota bench $(ARGS)

compare: build
	bin/rota bench --compare $(ARGS)

scale growth idle backlog join failover: build
	$(GO) run ./perf/$@ -rota bin/rota $(ARGS)

profile:
	$(GO) run ./perf/profile $(ARGS)

pgo:
	@GO='$(GO)' scripts/pgo.sh
