package bench

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rotamq/rota/bench/internal/broker"
	"github.com/rotamq/rota/bench/internal/fake"
)

// The test binary stands in for `rota serve`, as these variables direct.
const (
	pidFileVariable = "BENCH_TEST_PID_FILE"
	crashVariable   = "BENCH_TEST_CRASH"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		fmt.Fprintln(os.Stderr, serveFake(os.Args[2:]))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func serveFake(args []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	mqtt, admin := flags.String("mqtt", "", ""), flags.String("admin", "", "")
	flags.String("amqp", "", "")
	flags.String("data", "", "")
	flags.Int("loops", 0, "")
	server := &fake.Broker{}
	if os.Getenv(crashVariable) != "" {
		server.Copies = func(int) int { panic("out of cheese") }
	}
	err := errors.Join(flags.Parse(args), os.WriteFile(os.Getenv(pidFileVariable), []byte(strconv.Itoa(os.Getpid())), 0o600))
	if err = errors.Join(err, server.Listen(*mqtt)); err != nil {
		return err
	}
	http.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	return http.ListenAndServe(*admin, nil)
}

// ownBroker returns options that start the stand-in, and checks at the end of
// the test that nothing is left of it.
func ownBroker(t *testing.T) Options {
	t.Helper()
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	data, pidFile := t.TempDir(), filepath.Join(t.TempDir(), "pid")
	t.Setenv(pidFileVariable, pidFile)
	t.Cleanup(func() {
		text, _ := os.ReadFile(pidFile)
		if pid, err := strconv.Atoi(string(text)); err != nil || !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			t.Errorf("broker %q never started or still runs", text)
		}
		if left, _ := os.ReadDir(data); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return Options{Executable: executable, DataDir: data}
}

func runJSON(t *testing.T, opts Options) (results struct {
	Scenarios []struct {
		Name    string
		Ratio   float64
		Brokers []struct {
			Median float64
			Runs   []map[string]any
		}
	}
}, progress string, err error,
) {
	t.Helper()
	var stdout, stderr strings.Builder
	opts.JSON = true
	err = Run(t.Context(), opts, &stdout, &stderr)
	if jsonErr := json.Unmarshal([]byte(stdout.String()), &results); jsonErr != nil {
		t.Fatalf("Run() = %v, printing %q: %v", err, &stdout, jsonErr)
	}
	return results, stderr.String(), err
}

func TestStartsItsOwnBroker(t *testing.T) {
	opts := ownBroker(t)
	opts.Messages = 100
	results, progress, err := runJSON(t, opts)
	if err != nil || len(results.Scenarios) != len(quickScenarios) {
		t.Fatalf("%+v, %v", results, err)
	}
	fanout := results.Scenarios[1].Brokers[0].Runs[0]
	if fanout["sent"] != 100.0 || fanout["delivered"] != 10_000.0 || fanout["cpu_ns_per_delivery"] == nil {
		t.Errorf("fanout: %v", fanout)
	}
	if !strings.Contains(progress, "pingpong on rota: ") || strings.ContainsAny(progress, "\r\x1b") {
		t.Errorf("progress: %q", progress)
	}
}

func TestInterruptionEndsTheBroker(t *testing.T) {
	opts := ownBroker(t)
	opts.Duration = time.Hour
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func(pidFile string) {
		defer cancel()
		for text := []byte{}; len(text) == 0 && ctx.Err() == nil; text, _ = os.ReadFile(pidFile) {
			time.Sleep(50 * time.Millisecond)
		}
	}(os.Getenv(pidFileVariable))
	if err := Run(ctx, opts, io.Discard, io.Discard); !errors.Is(err, errInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestACrashIsReportedWithItsCause(t *testing.T) {
	t.Setenv(crashVariable, "1")
	err := Run(t.Context(), ownBroker(t), io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "panic: out of cheese") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}

func TestComparisonInterleavesRuns(t *testing.T) {
	if _, found := broker.Peers()[1].Find(t.Context()); !found {
		t.Skip("mosquitto is not on PATH")
	}
	opts := ownBroker(t)
	opts.Scenarios, opts.Compare, opts.Peers, opts.Runs, opts.Messages = []string{"pingpong"}, true, []string{"mosquitto"}, 2, 20
	results, progress, err := runJSON(t, opts)
	if err != nil {
		t.Fatal(err)
	}
	if s := results.Scenarios[0]; s.Ratio != s.Brokers[0].Median/s.Brokers[1].Median {
		t.Errorf("got %+v", s)
	}
	if !regexp.MustCompile(`(?s)rota, run 1.*mosquitto, run 1.*mosquitto, run 2.*rota, run 2`).MatchString(progress) {
		t.Errorf("progress: %s", progress)
	}
}

func TestOnlyAForbiddenFaultIsAnError(t *testing.T) {
	for _, test := range []struct {
		qos, copies int
		err, void   string
	}{
		{0, 0, "", "1 QoS 0 deliveries were lost"},
		{1, 0, "1 acknowledged QoS 1 messages were lost", "lost"},
		{1, 2, "", ""},
		{2, 2, "1 QoS 2 messages were delivered again", "again"},
	} {
		t.Run(fmt.Sprintf("QoS %d, %d copies", test.qos, test.copies), func(t *testing.T) {
			t.Parallel()
			faulty := &fake.Broker{Password: "secret", Copies: func(n int) int {
				if n == 10 {
					return test.copies
				}
				return 1
			}}
			results, _, err := runJSON(t, Options{
				Addr: faulty.Start(t), Username: "me", Password: "secret",
				Load: Load{QoS: &test.qos}, Messages: 50, Timeout: time.Second,
			})
			if (err == nil) != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
				t.Errorf("got error %v, want %q", err, test.err)
			}
			run := results.Scenarios[0].Brokers[0].Runs[0]
			if void, _ := run["void"].(string); (void == "") != (test.void == "") || !strings.Contains(void, test.void) {
				t.Errorf("void: %q, want %q", void, test.void)
			}
			if _, has := run["cpu_ns_per_delivery"]; has {
				t.Error("a CPU figure without a process ID")
			}
		})
	}
}

func TestBadOptionsNameTheCause(t *testing.T) {
	for want, opts := range map[string]Options{
		`no scenario "pears"`:            {Scenarios: []string{"pears"}},
		`no peer "rabbit"`:               {Compare: true, Scenarios: []string{"pairs"}, Peers: []string{"rabbit"}},
		"takes no --addr":                {Compare: true, Addr: "x"},
		"describe the broker at --addr":  {PIDs: []int{5}},
		"--nodes is for a cluster":       {Nodes: 2, Addr: "x"},
		"--nodes must be from":           {Nodes: 17},
		"--across needs a cluster":       {Across: new(50)},
		"across must be from 0 to 100":   {Nodes: 2, Across: new(101)},
		"--replicas needs a cluster":     {Replicas: 1},
		"to the 2 nodes, not 3":          {Nodes: 2, Replicas: 3},
		"cannot change a running":        {Addr: "x,y", Replicas: 1},
		"need a persistent load":         {Nodes: 2, Variants: []string{"replicas=1"}},
		"each of the 2 nodes":            {Addr: "x,y", PIDs: []int{5}},
		"names a process twice":          {Addr: "x,y", PIDs: []int{5, 5}},
		"must speak one protocol":        {Addr: "nats://127.0.0.1:0,mqtt://127.0.0.1:0"},
		"not both":                       {Duration: 1, Messages: 1},
		"--runs must not be negative":    {Runs: -1},
		"duration must be positive":      {Duration: -1},
		"QoS must be from 0 to 2, not 3": {Load: Load{QoS: new(3)}},
		"payload must be from 16":        {Load: Load{Payload: new(8)}},
		"rate must be":                   {Load: Load{Rate: new(-1.0)}},
		"do not divide into groups of 2": {Load: Load{Subscribers: new(3), Group: new(2)}},
		"dispatch needs a group":         {Scenarios: []string{"pairs"}, Variants: []string{"dispatch=by-topic"}},
		"dispatch must be one of":        {Scenarios: []string{"shared"}, Load: Load{Dispatch: new("random")}},
		"need MQTT 5":                    {Scenarios: []string{"shared"}, MQTT311: true, Load: Load{Dispatch: new("by-key")}},
		`"polices" is not rota, tls`:     {Variants: []string{"polices=5"}},
		"policies must be from 0":        {Variants: []string{"policies=-1"}},
		"given twice":                    {Variants: []string{"tls=true", "tls=true"}},
		"need --tls":                     {Addr: "127.0.0.1:0", Insecure: true},
		"--cafile: open":                 {Addr: "mqtts://127.0.0.1:0", CAFile: filepath.Join(t.TempDir(), "missing")},
		"takes both --username":          {Username: "u"},
		"is not host:port":               {Addr: "gopher://x"},
		"not in --addr":                  {Addr: "mqtt://me:secret@x"},
		"no equivalent of QoS 2":         {AMQP: true, Load: Load{QoS: new(2)}},
		"churn needs MQTT or NATS":       {AMQP: true, Variants: []string{"churn=5"}},
		"no meaning over AMQP":           {AMQP: true, MQTT311: true},
		"write --addr amqp://":           {AMQP: true, Addr: "127.0.0.1:0"},
		"choose from artemis":            {AMQP: true, Compare: true, Peers: []string{"nats"}},
		"is not a directory":             {DataDir: filepath.Join(t.TempDir(), "missing")},
	} {
		if err := Run(t.Context(), opts, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDescriptorLimit(t *testing.T) {
	chosen, err := chooseScenarios(Options{Scenarios: []string{"devices"}})
	if err != nil {
		t.Fatal(err)
	}
	if err := chosen[0].checkDescriptors(1024); err == nil || !strings.Contains(err.Error(), "ulimit -n 5108) or lower --publishers") {
		t.Errorf("got %v", err)
	}
	if err := chosen[0].checkDescriptors(5108); err != nil {
		t.Error(err)
	}
}

func TestOverridesVoidTheBar(t *testing.T) {
	stock, err := chooseScenarios(Options{Compare: true, Duration: time.Second})
	if err != nil || len(stock) != 8 || stock[2].bar != 2.5 {
		t.Fatalf("%+v, %v", stock, err)
	}
	changed, err := chooseScenarios(Options{Scenarios: []string{"shared"}, Load: Load{Group: new(16), Payload: new(1 << 20)}})
	if err != nil {
		t.Fatal(err)
	}
	if s := changed[0]; s.bar != 0 || s.spec.Subscribers != 16 || s.spec.Publishers != 64 || s.spec.Window != 16 {
		t.Errorf("got %+v", s)
	}
}

func TestAMQPHasItsOwnBars(t *testing.T) {
	chosen, err := chooseScenarios(Options{Compare: true, AMQP: true})
	if err != nil || len(chosen) != 2 || chosen[0].name != "shared" || chosen[0].bar != 5 || chosen[1].name != "durable" || chosen[1].bar != 5 {
		t.Errorf("%+v, %v", chosen, err)
	}
	if chosen, err = chooseScenarios(Options{Scenarios: []string{"pairs"}, AMQP: true}); err != nil || chosen[0].bar != 0 {
		t.Errorf("%+v, %v", chosen, err)
	}
}

func TestEveryBrokerGetsTheLongestWarmUp(t *testing.T) {
	r := &runner{progress: newProgress(io.Discard), contenders: []contender{{}, {Broker: broker.Broker{WarmUp: time.Minute}}}}
	if got := r.target(r.contenders[0], nil, nil).WarmUp; got != time.Minute {
		t.Errorf("got %v", got)
	}
	r.opts.WarmUp = time.Second
	if got := r.target(r.contenders[1], nil, nil).WarmUp; got != time.Second {
		t.Errorf("with --warm-up, got %v", got)
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		" example:1 ": "example:1", "example": "example:1883", "nats://example/": "example:4222", "mqtt://[::1]": "[::1]:1883",
		"amqp://example": "example:5672", "amqps://example": "example:5671", "mqtts://example": "example:8883",
	} {
		if got, err := parseAddr(text); err != nil || got.addrs[0] != want || got.NATS != strings.HasPrefix(text, "nats") || got.AMQP != strings.HasPrefix(text, "amqp") {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}
