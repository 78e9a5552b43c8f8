package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

const (
	perConnection = 1000
	retryEvery    = 5 * time.Millisecond
	startPatience = 30 * time.Second
)

type client struct {
	socket net.Conn
	input  *bufio.Reader
}

// dial waits for a node to listen. The connection ends with the node.
func dial(ctx context.Context, addr, id string) (*client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	for began := time.Now(); err != nil; time.Sleep(retryEvery) {
		if ctx.Err() != nil || time.Since(began) > startPatience {
			return nil, err
		}
		socket, err = new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	c := &client{socket, bufio.NewReader(socket)}
	answer, err := c.ask(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: true})
	if connack, ok := answer.(*packets.Connack); err == nil && (!ok || connack.ReasonCode != 0) {
		err = fmt.Errorf("CONNECT was answered by %v", answer)
	}
	return c, err
}

// ask sends its requests in one write, and reads one answer.
func (c *client) ask(requests ...packets.Packet) (packets.Packet, error) {
	var out bytes.Buffer
	for _, request := range requests {
		if _, err := request.WriteTo(&out); err != nil {
			return nil, err
		}
	}
	if _, err := out.WriteTo(c.socket); err != nil {
		return nil, err
	}
	answer, err := packets.ReadPacket(c.input)
	if err != nil {
		return nil, err
	}
	return answer.Content, nil
}

// subscriptions tells, for each, whether it has received a message.
type subscriptions []atomic.Bool

// Half of the filters have a wildcard.
func filterOf(n int) string {
	return fmt.Sprintf("site/%d/device/%d/%s", n%100, n, []string{"command", "+"}[n%2])
}

func topicOf(n int) string { return fmt.Sprintf("site/%d/device/%d/command", n%100, n) }

func subscribe(ctx context.Context, addr string, count int) (subscriptions, error) {
	subs := make(subscriptions, count)
	for from := 0; from < count; from += perConnection {
		c, err := dial(ctx, addr, fmt.Sprint("subscriber", from))
		if err != nil {
			return nil, err
		}
		request := &packets.Subscribe{PacketID: 1}
		for n := from; n < min(from+perConnection, count); n++ {
			request.Subscriptions = append(request.Subscriptions, packets.SubOptions{Topic: filterOf(n)})
		}
		answer, err := c.ask(request)
		if err != nil {
			return nil, err
		}
		if suback, ok := answer.(*packets.Suback); !ok || slices.Max(suback.Reasons) != 0 {
			return nil, fmt.Errorf("SUBSCRIBE was answered by %.200v", answer)
		}
		go subs.note(c)
	}
	return subs, nil
}

// note reads until the connection ends, after which reachAll runs out of time.
func (s subscriptions) note(c *client) {
	for {
		packet, err := packets.ReadPacket(c.input)
		if err != nil {
			return
		}
		if p, ok := packet.Content.(*packets.Publish); ok {
			s[binary.BigEndian.Uint32(p.Payload)].Store(true)
		}
	}
}

// reachAll publishes to the subscriptions that have had nothing, until there are none.
func (s subscriptions) reachAll(ctx context.Context, publisher *client) error {
	for missing := true; missing; {
		missing = false
		for from := 0; from < len(s); from += perConnection {
			var probes []packets.Packet
			for n := from; n < min(from+perConnection, len(s)); n++ {
				if !s[n].Load() {
					probes = append(probes, &packets.Publish{Topic: topicOf(n), Payload: binary.BigEndian.AppendUint32(nil, uint32(n))})
				}
			}
			if len(probes) == 0 {
				continue
			}
			missing = true
			if _, err := publisher.ask(append(probes, &packets.Pingreq{})...); err != nil {
				return err
			}
			if !s[0].Load() {
				break // the nodes have hardly met, and more probes would only slow them
			}
		}
		if missing {
			time.Sleep(2 * retryEvery)
		}
	}
	return context.Cause(ctx)
}
