package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

const connectTimeout = 30 * time.Second

// A message is a PUBLISH of any protocol version.
type message struct {
	topic      string
	payload    []byte
	qos        byte
	retain     bool
	id         uint16
	properties packets.Properties // empty before MQTT 5
}

// A handler gets deliveries one at a time and in order. Nothing is acknowledged unless it calls ack.
type handler func(m *message, ack func())

// A receipt waits for the broker's answer to one publish.
type receipt func(context.Context) error

// A protocol is one of the Paho clients, connected. One goroutine at a time makes requests.
type protocol interface {
	publish(ctx context.Context, m *message) (receipt, error)
	subscribe(ctx context.Context, requests []request, retainAsPublished bool) error
	// unsubscribe returns the reason string, if any, that came with its success.
	unsubscribe(ctx context.Context, filters []string) (remark string, err error)
	disconnect()
}

// A session is a connection that the broker has accepted.
type session struct {
	protocol
	link *link
}

func connect(ctx context.Context, t *target, debug io.Writer, handle handler) (*session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, fmt.Errorf("no answer in %s", connectTimeout))
	defer cancel()
	trace := func(string, ...any) {}
	if t.Debug {
		prefix := "Client " + Escape(t.ID)
		trace = func(format string, args ...any) { fmt.Fprintln(debug, prefix, fmt.Sprintf(format, args...)) }
	}

	conn, err := t.dial(ctx)
	if err != nil {
		return nil, connectError(ctx, t, err)
	}
	s := &session{link: newLink(conn, trace)}
	if t.level == mqtt5 {
		s.protocol, err = connect5(ctx, t, s.link, handle)
	} else {
		s.protocol, err = connect3(ctx, t, s.link, handle)
	}
	if err != nil {
		conn.Close()
		return nil, connectError(ctx, t, err)
	}
	return s, nil
}

func connectError(ctx context.Context, t *target, err error) error {
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		err = errors.New("the broker closed the connection without an answer")
		if !t.secure {
			err = fmt.Errorf("%w; does the port need TLS?", err)
		}
	}
	return fmt.Errorf("cannot connect to %s: %w", t.address, err)
}
