package bench

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rotamq/rota/internal/argtext"
	"github.com/rotamq/rota/internal/config"
)

// options are the command line, and what settle derives from it.
type options struct {
	Scenarios []string `arg:"" optional:"" name:"scenario" help:"pairs, fanout, shared, wildcard, devices, pingpong, idle, durable, or all."`

	Duration time.Duration `placeholder:"2s" help:"Length of each run."`
	Messages int64         `placeholder:"N" help:"Send exactly this many messages per run instead, with no warm-up unless it is asked for or Artemis takes part."`
	Runs     int           `placeholder:"N" help:"Runs of each scenario on each broker (1, or 3 in a comparison). Tables show medians, and totals of faults."`
	WarmUp   time.Duration `placeholder:"TIME" help:"Load before each run, checked but not measured (a quarter of the duration up to 5s, or 40s beside Artemis)."`
	Timeout  time.Duration `default:"10s" help:"How long a broker may make no progress."`
	JSON     bool          `help:"Print every run, its resolved load, the medians and the ratios as JSON instead of tables."`
	Chart    string        `placeholder:"FILE.svg" help:"Also draw the results, with a panel for each scenario and figure."`
	TLS      bool          `name:"tls" help:"Use TLS; brokers that bench starts get a new certificate."`
	Username string        `help:"User name of every client; brokers that bench starts, Artemis aside, require it."`
	Password string        `help:"Password."`
	MQTT     string        `name:"mqtt-version" enum:"5,3.1.1" default:"5" help:"5 or 3.1.1."`
	Across   *int          `placeholder:"100" help:"In a cluster, the percentage of publishers whose subscribers are on another node. Without it, a persistent load is spread over all nodes."`
	Replicas int           `placeholder:"3" help:"In a cluster, the nodes that keep each message of a persistent load."`

	Load loadFlags `embed:"" group:"Load (changes the scenarios named, or else describes one)"`

	Protocol string   `group:"Brokers that bench starts" enum:"mqtt,amqp" default:"mqtt" help:"mqtt, or amqp for AMQP 1.0 as JMS uses it."`
	Compare  bool     `group:"Brokers that bench starts" help:"Compare Rota with the peers on PATH."`
	Peers    []string `group:"Brokers that bench starts" placeholder:"NAME" help:"Only these of flashmq, mosquitto, nats and nats-sync; over AMQP, artemis."`
	Variants []string `group:"Brokers that bench starts" name:"variant" sep:"none" placeholder:"NAME=VALUE,..." help:"Compare with a Rota that differs in ${variant_names}; rota is the binary. Repeatable."`
	Policies int      `group:"Brokers that bench starts" placeholder:"N" help:"Topic policies for Rota, up to 10,000. All apply to the load's clients, and only the last grants its topics."`
	Nodes    int      `group:"Brokers that bench starts" placeholder:"N" help:"Start each as a cluster of up to 16 nodes; the one peer is then NATS."`
	Cores    int      `group:"Brokers that bench starts" default:"1" help:"Cores and threads for the broker; the load gets the rest. 0 turns pinning off."`
	DataDir  string   `group:"Brokers that bench starts" name:"data" placeholder:"DIR" help:"Where their temporary directories go; use a real disk. The default is the system's, or /var/tmp for a persistent load if that one is tmpfs."`

	Addr     string `group:"A running broker" placeholder:"ADDR,..." help:"host:port for MQTT, or that after mqtt://, mqtts://, amqp://, amqps:// or nats://. Several are the nodes of a cluster."`
	PIDs     []int  `group:"A running broker" name:"pid" placeholder:"PID" help:"Its process IDs on this machine, for CPU and memory figures."`
	CAFile   string `group:"A running broker" name:"cafile" placeholder:"FILE" help:"PEM authorities to trust, in place of the system's."`
	Insecure bool   `group:"A running broker" help:"Accept any certificate."`

	executable  string // the rota binary
	amqp        bool   // by --protocol or --addr
	defaultKeys int
}

// loadFlags change a scenario. Those not given are nil or zero.
type loadFlags struct {
	Publishers  *int          `placeholder:"1" help:"Publishing connections. 0 measures the memory of idle subscribers."`
	Subscribers *int          `placeholder:"1" help:"Subscribing connections, counting every member of a group (1, or one group)."`
	Group       *int          `placeholder:"0" help:"Members per shared subscription; 0 for unshared ones."`
	Topics      *int          `placeholder:"1" help:"Topics in all."`
	IdleFilters *int          `placeholder:"0" help:"Wildcard filters that share their first levels with the topics but match none; 1,000 per extra connection."`
	IdleGlobs   *int          `placeholder:"0" help:"Likewise, glob patterns of three shapes, each with a * early on. Rota only."`
	Churn       *int          `placeholder:"0" help:"Subscribes a second beside the load, up to 1,000,000, to new filters that match nothing, and as many unsubscribes. Not over AMQP."`
	Dispatch    *string       `placeholder:"MODE" help:"rota_dispatch of each group: round-robin or, on Rota only, by-topic, by-client or by-key. MQTT 5."`
	Keys        *int          `placeholder:"N" help:"Values of rota_key that each publisher takes in turn, and shares with no other (none, or 16 for by-key). MQTT 5."`
	QoS         *int          `placeholder:"0" name:"qos" help:"0, 1 or 2."`
	Payloads    []payloadSize `placeholder:"64" name:"payload" help:"Payload size, from 16 bytes to 128MiB. With several, such as 1KiB,64KiB, each scenario runs with each."`
	Batch       *int          `placeholder:"16" help:"Messages per write; lowered to fit the window, --in-flight and the broker's Receive Maximum."`
	Window      *int          `placeholder:"N" help:"Most undelivered messages per subscription, up to 65,535 (derived from the group and the payload)."`
	InFlight    *int          `placeholder:"N" help:"Most unacknowledged messages per publisher (its share of the window)."`
	Persistent  *bool         `negatable:"" help:"Give subscribers persistent sessions."`
	Rate        rateFlag      `placeholder:"N|N%" help:"Measure latency at this many messages a second in all, or at a share such as 50% of the best peer's top rate."`
}

func (l loadFlags) given() bool { return !reflect.ValueOf(l).IsZero() }

type payloadSize int

// UnmarshalText reads a size with or without a unit.
func (p *payloadSize) UnmarshalText(text []byte) error {
	size, err := config.ParseSize(string(text))
	if err != nil {
		return fmt.Errorf("want sizes such as 64 or 1KiB,1MiB, not %q", text)
	}
	*p = payloadSize(size)
	return nil
}

func (p payloadSize) String() string {
	if p%1024 != 0 || p == 0 {
		return fmt.Sprintf("%dB", int(p))
	}
	return config.Size(p).String()
}

// rateFlag has at most one field set. With neither, the loop is closed.
type rateFlag struct {
	perSecond float64
	percent   float64 // of the top rate
}

// UnmarshalText reads a number or a percentage.
func (r *rateFlag) UnmarshalText(text []byte) error {
	digits, isShare := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	switch {
	case err == nil && !isShare:
		*r = rateFlag{perSecond: value}
	case err == nil && value >= 1 && value <= 100:
		*r = rateFlag{percent: value}
	default:
		return fmt.Errorf("want messages a second, or a share of the top rate from 1%% to 100%%, not %q", text)
	}
	return nil
}

var errHelped = errors.New("help was printed")

// parseOptions returns options that are checked and settled.
func parseOptions(args []string, stdout io.Writer) (options, error) {
	var opts options
	helped := false
	parser, err := kong.New(&opts,
		kong.Name("rota bench"),
		kong.Description("Measure a broker's throughput and latency, and check every message."),
		kong.Vars{"variant_names": variantNames},
		kong.Writers(stdout, io.Discard),
		kong.Exit(func(int) { helped = true }),
		kong.WithHyphenPrefixedParameters(true),
		argtext.Verbatim(),
	)
	if err != nil {
		return opts, err
	}
	if _, err = parser.Parse(args); helped {
		return opts, errHelped
	}
	if err == nil {
		err = opts.check()
	}
	opts.settle()
	return opts, err
}
