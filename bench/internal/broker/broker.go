// Package broker starts the brokers to be measured, on loopback and for one run.
package broker

import (
	"time"

	"github.com/rotamq/rota/internal/freeport"
	"github.com/rotamq/rota/internal/testcert"
)

// configFile lies in the broker's directory, which is also its working directory.
const configFile = "broker.conf"

// Broker is a program that can be started.
type Broker struct {
	Name     string
	Path     string
	Version  string
	NATS     bool          // it speaks NATS instead of MQTT
	AMQP     bool          // it is measured over AMQP instead
	WarmUp   time.Duration // that it needs, if more than others
	NoTLS    bool          // it is not set up for it
	Clusters bool          // it can be started as several nodes
	// DurableOnly marks a peer that differs from another only for persistent sessions.
	DurableOnly bool

	launch func(site) launch
}

// launch is how one node is started.
type launch struct {
	args      []string
	config    string
	files     map[string]string // further ones, by path
	env       []string
	readiness []page // if none, it is ready once it accepts a connection
	current   []page // served while the replicas that it knows of are current
}

// Settings are those of one start.
type Settings struct {
	Parent      string // where the temporary directory goes
	CPUs        []int  // none: not pinned
	Threads     int
	Descriptors int
	Acked       bool // the load is QoS 1 or 2
	AMQP        bool // the load speaks AMQP
	Payload     int
	Nodes       int // of a cluster; 0 or 1 for a lone broker
	Replicas    int // nodes that keep each message; 0 unless the load is persistent, in a cluster

	Identity           *testcert.Identity // the broker's, for TLS; nil for none
	Username, Password string             // the one login; none if Username is empty
	Policies           int                // for Rota
}

// site is where one start lives.
type site struct {
	Settings
	dir             string
	port, adminPort int
	node            int
	cluster         *cluster // nil for a lone broker
}

func loopback(port int) string { return freeport.Addr(port) }
