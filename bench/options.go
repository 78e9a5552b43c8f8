package bench

import (
	"cmp"
	"errors"
	"fmt"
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

// settle fills in what follows from the flags.
func (o *options) settle() {
	o.amqp, o.TLS = o.speaksAMQP(), o.speaksTLS()
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	if o.Load.Keys == nil && o.wantsKeys() {
		o.defaultKeys = defaultKeys
	}
	if o.compares() {
		o.Runs = cmp.Or(o.Runs, 3)
	}
	o.Runs = cmp.Or(o.Runs, 1)
}

func (o options) mqtt311() bool    { return o.MQTT == "3.1.1" }
func (o options) addrIsAMQP() bool { return strings.HasPrefix(schemeOf(o.Addr), "amqp") }
func (o options) speaksAMQP() bool { return o.Protocol == "amqp" || o.addrIsAMQP() }

func (o options) speaksTLS() bool {
	return o.TLS || schemeOf(o.Addr) == "mqtts" || schemeOf(o.Addr) == "amqps"
}

// nodes is how many the broker has.
func (o options) nodes() int { return max(o.Nodes, strings.Count(o.Addr, ",")+1) }

// replicas is how many nodes keep a persistent message, or 0 for a running
// cluster that decides it for itself.
func (o options) replicas() int {
	if o.Addr != "" && schemeOf(o.Addr) != "nats" {
		return 0
	}
	return cmp.Or(o.Replicas, min(defaultReplicas, o.nodes()))
}

func (o options) compares() bool { return o.Compare || len(o.Variants) > 0 }

func (o options) check() error {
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
	case outside && o.Protocol == "amqp" && !o.addrIsAMQP():
		return errors.New("--protocol is for brokers that bench starts; write --addr amqp://host:port")
	case o.mqtt311() && o.speaksAMQP():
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
