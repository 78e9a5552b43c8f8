// Package bench is the load generator behind `rota bench`. It measures Rota,
// any MQTT or AMQP 1.0 broker or NATS, and checks every message for loss,
// duplication and order.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

const (
	defaultTimeout  = 10 * time.Second
	defaultKeys     = 16
	policiesMax     = 10_000
	nodesMax        = 16
	defaultReplicas = 3
)

// Options say what to measure. With Executable alone, Run starts Rota and gives
// it a few short scenarios.
type Options struct {
	Scenarios []string // by name, or "all"
	Load      Load
	Duration  time.Duration // of each run; 2 s if zero
	Messages  int64         // per run, instead of a duration
	Runs      int           // of each scenario on each broker; if zero 1, or 3 in a comparison
	Timeout   time.Duration // how long a broker may make no progress; 10 s if zero
	WarmUp    time.Duration // before each run; if zero, what the brokers need
	MQTT311   bool          // speak MQTT 3.1.1 instead of 5
	TLS       bool
	Username  string
	Password  string
	Across    *int // in a cluster, the percentage of publishers that send to another node; if nil 100, but a persistent load is spread
	Replicas  int  // in a cluster, the nodes that keep each message of a persistent load; if zero, up to 3

	// A broker that is already running.
	Addr     string // host:port, or that after mqtt://, mqtts://, amqp://, amqps:// or nats://; for a cluster, several with commas
	PIDs     []int  // its processes on this machine, for CPU and memory figures
	CAFile   string // the authorities to trust, in place of the system's
	Insecure bool   // accept any certificate

	// Brokers that Run starts.
	Executable string   // the rota binary
	AMQP       bool     // speak AMQP 1.0 to them instead of MQTT
	Compare    bool     // start the peers too
	Peers      []string // which of them; all that are installed if empty
	Variants   []string // further Rotas to compare with, each as changes such as "policies=1000"
	Policies   int      // topic policies for Rota, of which the last grants the load
	Nodes      int      // start each as a cluster of this many
	Cores      int      // pin brokers to this many cores and this process to the rest; 0: no pinning
	DataDir    string   // where their temporary directories go

	JSON bool // print JSON instead of tables

	defaultKeys int
}

// Load overrides the scenarios' values or, with no scenario named, describes a
// load of its own. Nil fields are left as they are.
type Load struct {
	Publishers  *int
	Subscribers *int // connections, counting each member of a group
	Group       *int // members per shared subscription; 0: unshared
	Topics      *int
	IdleFilters *int    // wildcard filters that match nothing
	IdleGlobs   *int    // likewise
	Churn       *int    // subscribes a second beside the load
	Dispatch    *string // rota_dispatch of each group
	Keys        *int    // values of rota_key per publisher
	QoS         *int
	Payload     *int // bytes
	Batch       *int // messages per write
	Window      *int // undelivered messages per subscription
	InFlight    *int // unacknowledged messages per publisher
	Persistent  *bool
	Rate        *float64 // messages a second from all publishers; 0: closed loop
}

// Run measures, with progress on stderr, and prints the results on stdout. It
// returns an error if any run failed or broke the promise of its QoS. The
// brokers that it starts have ended by the time it returns.
func Run(ctx context.Context, opts Options, stdout, stderr io.Writer) error {
	if err := opts.check(); err != nil {
		return err
	}
	opts.AMQP = opts.speaksAMQP()
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	opts.TLS = opts.speaksTLS()
	if opts.Load.Keys == nil && opts.wantsKeys() {
		opts.defaultKeys = defaultKeys
	}
	if opts.compares() {
		opts.Runs = cmp.Or(opts.Runs, 3)
	}
	opts.Runs = cmp.Or(opts.Runs, 1)
	chosen, err := chooseScenarios(opts)
	if err != nil {
		return err
	}
	r := &runner{opts: opts, progress: newProgress(stderr)}
	if err := r.prepare(ctx, chosen); err != nil {
		return err
	}
	unpin, err := r.pin()
	if err != nil {
		return err
	}
	defer unpin()

	results := r.newReport()
	err = r.runAll(ctx, chosen, results)
	r.progress.clear()
	if len(results.Scenarios) > 0 {
		write := results.writeTables
		if opts.JSON {
			write = results.writeJSON
		}
		err = cmp.Or(err, write(stdout))
	}
	return err
}

func (o Options) speaksAMQP() bool {
	return o.AMQP || strings.HasPrefix(strings.TrimSpace(o.Addr), "amqp://") || strings.HasPrefix(strings.TrimSpace(o.Addr), "amqps://")
}

func (o Options) speaksTLS() bool {
	return o.TLS || strings.Contains(o.Addr, "mqtts://") || strings.Contains(o.Addr, "amqps://")
}

// nodes is how many the broker has.
func (o Options) nodes() int { return max(o.Nodes, strings.Count(o.Addr, ",")+1) }

// replicas is how many nodes keep a persistent message, or 0 for a running
// cluster that decides it for itself.
func (o Options) replicas() int {
	if o.Addr != "" && schemeOf(o.Addr) != "nats" {
		return 0
	}
	return cmp.Or(o.Replicas, min(defaultReplicas, o.nodes()))
}

func (o Options) compares() bool { return o.Compare || len(o.Variants) > 0 }

func (o Options) check() error {
	outside := o.Addr != ""
	switch {
	case outside && o.Compare:
		return errors.New("--compare starts its own brokers, so it takes no --addr")
	case outside && (o.Policies != 0 || len(o.Variants) > 0):
		return errors.New("--policies and --variant are for a Rota that bench starts, so they take no --addr")
	case outside && o.Nodes != 0:
		return errors.New("--nodes is for a cluster that bench starts; give a running one's nodes as --addr A,B")
	case o.Nodes < 0 || o.Nodes > nodesMax:
		return fmt.Errorf("--nodes must be from 1 to %d, not %d", nodesMax, o.Nodes)
	case o.Across != nil && o.nodes() == 1:
		return errors.New("--across needs a cluster: --nodes, or several addresses in --addr")
	case o.Replicas != 0 && o.nodes() == 1:
		return errors.New("--replicas needs a cluster: --nodes, or several addresses in --addr")
	case o.Replicas < 0 || o.Replicas > o.nodes():
		return fmt.Errorf("replicas must be from 1 to the %d nodes, not %d", o.nodes(), o.Replicas)
	case o.Replicas != 0 && o.replicas() == 0:
		return errors.New("--replicas cannot change a running cluster, unless it is NATS")
	case slices.ContainsFunc(o.PIDs, func(pid int) bool { return pid <= 0 }):
		return errors.New("--pid must be positive")
	case len(slices.Compact(slices.Sorted(slices.Values(o.PIDs)))) < len(o.PIDs):
		return errors.New("--pid names a process twice")
	case outside && len(o.PIDs) > 0 && len(o.PIDs) < o.nodes():
		return fmt.Errorf("--pid needs the process of each of the %d nodes, since their figures are summed", o.nodes())
	case !outside && (len(o.PIDs) > 0 || o.CAFile != "" || o.Insecure):
		return errors.New("--pid, --cafile and --insecure describe the broker at --addr")
	case !o.speaksTLS() && (o.CAFile != "" || o.Insecure):
		return errors.New("--cafile and --insecure need --tls")
	case !outside && ((o.Username == "") != (o.Password == "") || strings.ContainsAny(o.Username, ":\r\n")):
		return errors.New("a broker that bench starts takes both --username, with no colon, and --password")
	case o.Policies < 0 || o.Policies > policiesMax:
		return fmt.Errorf("policies must be from 0 to %d, not %d", policiesMax, o.Policies)
	case outside && o.AMQP && !(Options{Addr: o.Addr}).speaksAMQP():
		return errors.New("--protocol is for brokers that bench starts; write --addr amqp://host:port")
	case o.MQTT311 && o.speaksAMQP():
		return errors.New("--mqtt-version has no meaning over AMQP")
	case !o.Compare && len(o.Peers) > 0:
		return errors.New("--peers needs --compare")
	case o.Duration != 0 && o.Messages != 0:
		return errors.New("give --duration or --messages, not both")
	case max(len(o.Username), len(o.Password)) > 65535:
		return errors.New("a user name or password holds at most 65,535 bytes")
	}
	for flag, value := range map[string]int64{
		"runs": int64(o.Runs), "cores": int64(o.Cores), "timeout": int64(o.Timeout), "warm-up": int64(o.WarmUp),
	} {
		if value < 0 {
			return fmt.Errorf("--%s must not be negative", flag)
		}
	}
	return nil
}
