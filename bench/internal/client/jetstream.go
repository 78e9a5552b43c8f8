package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"
)

// streamBytes is roughly how much a stream holds before it discards old messages.
const streamBytes = 256 << 20

// NATSReplicasMax is the most that JetStream allows a stream.
const NATSReplicasMax = 5

// jetStream is what a load has created on a server or a cluster.
type jetStream struct {
	mu        sync.Mutex
	streams   map[string]string // by subject
	consumers map[string]bool   // by name
}

// createConsumer gives a subscription what MQTT's QoS 1 promises: messages are
// pushed, and acknowledged one by one. The first member of a group creates it
// for all. It returns the subject that deliveries arrive on.
func (c *natsConn) createConsumer(sub Subscription) (string, error) {
	d := c.driver
	d.mu.Lock()
	defer d.mu.Unlock()
	subject := "_INBOX." + sub.Name
	if d.consumers[sub.Name] {
		return subject, nil
	}
	stream, err := c.createStream(sub)
	if err != nil {
		return "", err
	}
	config := map[string]any{
		"durable_name":    sub.Name,
		"deliver_subject": subject,
		"deliver_policy":  "all",
		"ack_policy":      "explicit",
		"ack_wait":        time.Hour, // MQTT never resends on a live connection
		"max_ack_pending": ReceiveMaximum * max(sub.Members, 1),
		"num_replicas":    max(c.session.Replicas, 1),
	}
	if sub.Members > 0 {
		config["deliver_group"] = sub.Name
	}
	err = c.call("CONSUMER.CREATE."+stream+"."+sub.Name, map[string]any{"stream_name": stream, "config": config})
	d.consumers[sub.Name] = err == nil
	return subject, err
}

// createStream returns the stream that collects a subscription's subjects. The
// caller holds the driver's lock.
func (c *natsConn) createStream(sub Subscription) (string, error) {
	d := c.driver
	if stream, ok := d.streams[sub.Filter]; ok {
		return stream, nil
	}
	storage := "memory"
	if c.session.Persistent {
		storage = "file"
	}
	d.streams[sub.Filter] = sub.Name // noted first: an interrupted call may still create it
	config := map[string]any{
		"name": sub.Name, "subjects": []string{sub.Filter}, "storage": storage, "num_replicas": max(c.session.Replicas, 1),
		// Keeping acknowledged messages costs NATS less than deleting each.
		"retention": "limits", "max_msgs": max(4*c.session.Window, streamBytes/(c.session.Payload+128)),
	}
	// Servers report themselves healthy before their leader has heard from them all.
	for deadline := time.Now().Add(placementTime); ; time.Sleep(100 * time.Millisecond) {
		err := c.call("STREAM.CREATE."+sub.Name, config)
		if err == nil || !strings.Contains(err.Error(), "no suitable peers") || time.Now().After(deadline) {
			return sub.Name, err
		}
	}
}

const placementTime = 5 * time.Second

// Cleanup deletes the streams, and with them their consumers.
func (d *natsDriver) Cleanup(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.streams) == 0 {
		return nil
	}
	c, err := d.dial(ctx, Session{ID: rand.Text(), QoS: 1})
	if err != nil {
		return fmt.Errorf("%d streams remain on the broker: %w", len(d.streams), err)
	}
	defer c.Close()
	for subject, stream := range d.streams {
		if err := c.call("STREAM.DELETE."+stream, nil); err != nil {
			return fmt.Errorf("%d streams, such as %s, may remain on the broker: %w", len(d.streams), stream, err)
		}
		delete(d.streams, subject)
	}
	return nil
}

// call makes one request to the JetStream API.
func (c *natsConn) call(api string, request map[string]any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	c.calling = true
	packet := fmt.Appendf(nil, "PUB $JS.API.%s %s %d\r\n%s\r\n", api, c.inbox, len(body), body)
	if err := c.exchange(packet, c.parse, func() bool { return !c.calling }); err != nil {
		return err
	}
	return streamError(c.answer)
}

func streamError(answer []byte) error {
	var parsed struct {
		Error *struct{ Description string }
	}
	if err := json.Unmarshal(answer, &parsed); err != nil {
		return errMalformed
	}
	if parsed.Error != nil {
		return fmt.Errorf("JetStream refused: %.200q", parsed.Error.Description)
	}
	return nil
}

// onStreamMessage handles a delivery or a reply. args is "subject id [reply]".
func (c *natsConn) onStreamMessage(args, payload []byte) error {
	args = bytes.TrimRight(args, " ")
	last := args[bytes.LastIndexByte(args, ' ')+1:]
	switch {
	case string(last) != inboxID:
		c.payloads = append(c.payloads, payload)
		c.replies = append(append(append(c.replies, "PUB "...), last...), " 0\r\n\r\n"...)
	case c.calling:
		c.answer, c.calling = bytes.Clone(payload), false
	case bytes.HasPrefix(payload, []byte(`{"stream"`)):
		c.acked++
	default:
		c.acked++
		return streamError(payload)
	}
	return nil
}
