package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rotamq/rota/bench"
)

type benchCommand struct {
	Scenarios []string `arg:"" optional:"" name:"scenario" help:"pairs, fanout, shared, wildcard, devices, pingpong, idle, durable, or all."`

	Duration time.Duration `placeholder:"2s" help:"Length of each run."`
	Messages int64         `placeholder:"N" help:"Send this many messages per run instead."`
	Runs     int           `placeholder:"N" help:"Runs of each scenario on each broker (1, or 3 in a comparison)."`
	WarmUp   time.Duration `placeholder:"TIME" help:"Load before each run (a quarter of its length, or 40s beside Artemis)."`
	Timeout  time.Duration `default:"10s" help:"How long a broker may make no progress."`
	JSON     bool          `help:"Print JSON instead of tables."`
	TLS      bool          `name:"tls" help:"Use TLS; brokers that bench starts get a new certificate."`
	Username string        `help:"User name; brokers that bench starts require it."`
	Password string        `help:"Password."`
	Across   *int          `placeholder:"100" help:"In a cluster, the percentage of publishers whose subscribers are on another node. Without it, a persistent load is spread over all nodes."`
	Replicas int           `placeholder:"3" help:"In a cluster, the nodes that keep each message of a persistent load."`

	Publishers  *int     `group:"Load" placeholder:"N" help:"Publishing connections."`
	Subscribers *int     `group:"Load" placeholder:"N" help:"Subscribing connections."`
	Group       *int     `group:"Load" placeholder:"N" help:"Members per shared subscription; 0 for unshared."`
	Topics      *int     `group:"Load" placeholder:"N" help:"Topics in all."`
	IdleFilters *int     `group:"Load" placeholder:"N" help:"Further wildcard filters, which match nothing."`
	IdleGlobs   *int     `group:"Load" placeholder:"N" help:"Further glob patterns, which match nothing."`
	Churn       *int     `group:"Load" placeholder:"N" help:"Subscribes a second beside the load, each undone later; they match nothing."`
	Dispatch    *string  `group:"Load" placeholder:"MODE" help:"Of each group: round-robin, by-topic, by-client or by-key."`
	Keys        *int     `group:"Load" placeholder:"N" help:"Values of rota_key per publisher (none, or 16 for by-key)."`
	QoS         *int     `group:"Load" placeholder:"N" name:"qos" help:"0, 1 or 2."`
	Payload     *int     `group:"Load" placeholder:"BYTES" help:"Payload size, at least 16."`
	Batch       *int     `group:"Load" placeholder:"N" help:"Messages per write."`
	Window      *int     `group:"Load" placeholder:"N" help:"Most undelivered messages per subscription."`
	InFlight    *int     `group:"Load" placeholder:"N" help:"Most unacknowledged messages per publisher."`
	Persistent  *bool    `group:"Load" negatable:"" help:"Give subscribers persistent sessions."`
	Rate        *float64 `group:"Load" placeholder:"N" help:"Send this many messages a second in all, and measure latency."`
	MQTTVersion string   `group:"Load" name:"mqtt-version" enum:"5,3.1.1" default:"5" help:"5 or 3.1.1."`

	Protocol string   `group:"Brokers that bench starts" enum:"mqtt,amqp" default:"mqtt" help:"mqtt, or amqp for AMQP 1.0 as JMS uses it."`
	Compare  bool     `group:"Brokers that bench starts" help:"Compare Rota with the peers on PATH."`
	Peers    []string `group:"Brokers that bench starts" placeholder:"NAME" help:"Only these of flashmq, mosquitto, nats and nats-sync; over AMQP, artemis."`
	Variant  []string `group:"Brokers that bench starts" sep:"none" placeholder:"NAME=VALUE,..." help:"Compare with a Rota that differs in rota (the binary), tls, policies, replicas, dispatch, churn, idle-globs or idle-filters. Repeatable."`
	Policies int      `group:"Brokers that bench starts" placeholder:"N" help:"Topic policies for Rota; the last one grants the load."`
	Nodes    int      `group:"Brokers that bench starts" placeholder:"N" help:"Start each as a cluster of N nodes; the one peer is then NATS."`
	Cores    int      `group:"Brokers that bench starts" default:"1" help:"Cores for the broker; the load gets the rest. 0 turns pinning off."`
	Data     string   `group:"Brokers that bench starts" placeholder:"DIR" help:"Where their temporary data goes; use a real disk."`

	Addr     string `group:"A running broker" placeholder:"ADDR,..." help:"host:port for MQTT, or that after mqtts://, amqp://, amqps:// or nats://. Several are the nodes of a cluster."`
	PIDs     []int  `group:"A running broker" name:"pid" placeholder:"PID" help:"Its process IDs on this machine, for CPU and memory figures."`
	CAFile   string `group:"A running broker" name:"cafile" placeholder:"FILE" help:"PEM authorities to trust, in place of the system's."`
	Insecure bool   `group:"A running broker" help:"Accept any certificate."`
}

// Run measures brokers and prints the results.
func (c *benchCommand) Run(ctx context.Context) error {
	executable, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find the rota binary: %w", err)
	}
	return bench.Run(ctx, bench.Options{
		Scenarios: c.Scenarios,
		Load: bench.Load{
			Publishers: c.Publishers, Subscribers: c.Subscribers, Group: c.Group,
			Topics: c.Topics, IdleFilters: c.IdleFilters, QoS: c.QoS, Payload: c.Payload,
			IdleGlobs: c.IdleGlobs, Churn: c.Churn, Dispatch: c.Dispatch, Keys: c.Keys,
			Batch: c.Batch, Window: c.Window, InFlight: c.InFlight, Persistent: c.Persistent, Rate: c.Rate,
		},
		Duration: c.Duration, Messages: c.Messages, Runs: c.Runs, Timeout: c.Timeout,
		WarmUp: c.WarmUp, MQTT311: c.MQTTVersion == "3.1.1", AMQP: c.Protocol == "amqp",
		TLS: c.TLS, Username: c.Username, Password: c.Password,
		Addr: c.Addr, PIDs: c.PIDs, Nodes: c.Nodes, Across: c.Across, Replicas: c.Replicas, CAFile: c.CAFile, Insecure: c.Insecure,
		Executable: executable, Compare: c.Compare, Peers: c.Peers, Cores: c.Cores, DataDir: c.Data,
		Variants: c.Variant, Policies: c.Policies, JSON: c.JSON,
	}, os.Stdout, os.Stderr)
}
