package bench

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

// ownBroker returns flags that start the stand-in, and checks at the end of
// the test that nothing is left of it.
func ownBroker(t *testing.T) []string {
	t.Helper()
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
	return []string{"--data", data}
}

// run leaves the test's process unpinned.
func run(ctx context.Context, line string, more []string, stdout, stderr io.Writer) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	return Run(ctx, executable, slices.Concat([]string{"--cores", "0"}, strings.Fields(line), more), stdout, stderr)
}

func runJSON(t *testing.T, line string, more ...string) (results struct {
	Scenarios []struct {
		Name       string
		Figure     string
		Ratio, Bar float64
		Load       struct {
			Rate    float64
			Payload int `json:"payload_bytes"`
		}
		Rate    struct{ Ratio, Bar float64 }
		Brokers []struct {
			Median float64
			Rate   struct{ Median, Ratio float64 }
			Runs   []map[string]any
		}
	}
}, progress string, err error,
) {
	t.Helper()
	var stdout, stderr strings.Builder
	err = run(t.Context(), "--json "+line, more, &stdout, &stderr)
	if jsonErr := json.Unmarshal([]byte(stdout.String()), &results); jsonErr != nil {
		t.Fatalf("Run() = %v, printing %q: %v", err, &stdout, jsonErr)
	}
	return results, stderr.String(), err
}

func TestStartsItsOwnBroker(t *testing.T) {
	results, progress, err := runJSON(t, "--messages 100", ownBroker(t)...)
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
	own := ownBroker(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func(pidFile string) {
		defer cancel()
		for text := []byte{}; len(text) == 0 && ctx.Err() == nil; text, _ = os.ReadFile(pidFile) {
			time.Sleep(50 * time.Millisecond)
		}
	}(os.Getenv(pidFileVariable))
	if err := run(ctx, "--duration 1h", own, io.Discard, io.Discard); !errors.Is(err, errInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestACrashIsReportedWithItsCause(t *testing.T) {
	t.Setenv(crashVariable, "1")
	err := run(t.Context(), "", ownBroker(t), io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "panic: out of cheese") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}

func needMosquitto(t *testing.T) {
	t.Helper()
	if _, found := broker.Peers()[1].Find(t.Context()); !found {
		t.Skip("mosquitto is not on PATH")
	}
}

func TestRateAsAShareOfTheTop(t *testing.T) {
	for setter, flags := range []string{"", "--compare --peers mosquitto"} {
		t.Run(flags, func(t *testing.T) {
			if setter > 0 {
				needMosquitto(t)
			}
			results, _, err := runJSON(t, "pairs --rate 50% --runs 1 --messages 160 "+flags, ownBroker(t)...)
			if err != nil || len(results.Scenarios) != 2 {
				t.Fatalf("%+v, %v", results, err)
			}
			top, paced := results.Scenarios[0], results.Scenarios[1]
			if top.Figure != messageRate.unit || top.Load.Rate != 0 || paced.Load.Rate != math.Round(top.Brokers[setter].Median/2) {
				t.Errorf("after %+v came %+v", top, paced)
			}
			if paced.Name != "pairs at 50%" || paced.Figure != tailLatency.unit || paced.Bar != float64(setter) {
				t.Errorf("got %+v", paced)
			}
		})
	}
}

func TestNoTopRateNoShare(t *testing.T) {
	t.Parallel()
	lossy := &fake.Broker{Copies: func(n int) int { return min(n, 1) }}
	results, _, err := runJSON(t, "--rate 50% --messages 5 --timeout 1s --addr "+lossy.Start(t))
	if len(results.Scenarios) != 1 || !strings.Contains(fmt.Sprint(err), "no run gave a top rate") {
		t.Errorf("%+v, %v", results, err)
	}
}

func TestEachPayloadIsRankedByRateToo(t *testing.T) {
	needMosquitto(t)
	chart := filepath.Join(t.TempDir(), "chart.svg")
	results, _, err := runJSON(t, "pairs --compare --peers mosquitto --payload 100,1KiB --runs 1 --messages 16", append(ownBroker(t), "--chart", chart)...)
	if err != nil || len(results.Scenarios) != 2 {
		t.Fatalf("%+v, %v", results, err)
	}
	small, s := results.Scenarios[0], results.Scenarios[1]
	if small.Name != "pairs 100B" || small.Load.Payload != 100 || s.Name != "pairs 1KiB" || s.Load.Payload != 1024 {
		t.Errorf("got %+v", results)
	}
	if s.Bar != 0 || s.Rate.Bar != 1 || s.Rate.Ratio != s.Brokers[0].Rate.Median/s.Brokers[1].Rate.Median {
		t.Errorf("got %+v", s)
	}
	if svg, err := os.ReadFile(chart); err != nil || strings.Count(string(svg), ">mosquitto<") != 4 {
		t.Errorf("%v: %s", err, svg)
	}
}

func TestLaggingChurnIsVoid(t *testing.T) {
	t.Parallel()
	results, _, err := runJSON(t, "pingpong --churn 1000000 --duration 200ms --warm-up 1ms --addr "+new(fake.Broker).Start(t))
	if run := results.Scenarios[0].Brokers[0].Runs[0]; err != nil || !strings.Contains(fmt.Sprint(run["void"]), "of 1,000,000 subscribes a second") {
		t.Errorf("%v, %v", run, err)
	}
}

func TestComparisonInterleavesRuns(t *testing.T) {
	needMosquitto(t)
	results, progress, err := runJSON(t, "pingpong --compare --peers mosquitto --runs 2 --messages 20", ownBroker(t)...)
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
			results, _, err := runJSON(t, "--username me --password secret --messages 50 --timeout 1s", "--addr", faulty.Start(t), "--qos", strconv.Itoa(test.qos))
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
