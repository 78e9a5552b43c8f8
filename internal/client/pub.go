package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"time"
)

// PubOptions are the flags of rota pub.
type PubOptions struct {
	Topic       string  `short:"t" placeholder:"TOPIC" help:"Topic to publish to."`
	Message     *string `short:"m" placeholder:"TEXT" help:"Send this text."`
	File        string  `short:"f" placeholder:"FILE" help:"Send a file as one message."`
	StdinFile   bool    `short:"s" help:"Send standard input as one message."`
	StdinLine   bool    `short:"l" help:"Send each line of standard input as a message."`
	NullMessage bool    `short:"n" help:"Send an empty message."`
	Retain      bool    `short:"r" help:"Have the broker retain the message."`
	Repeat      int     `default:"1" help:"Send the message this many times."`
	RepeatDelay float64 `placeholder:"SECONDS" help:"Wait between repeats."`
	MaxInflight int     `short:"M" default:"20" help:"Most messages that await acknowledgement."`

	MessageOptions `group:"Message options"`
	ConnectOptions `group:"Connection"`
}

// Pub publishes. It succeeds only when the broker has acknowledged every
// message or, at QoS 0, has read them all and kept the connection open.
func Pub(ctx context.Context, o PubOptions, streams Streams) error {
	t, err := o.resolve("pub", "publish")
	if err != nil {
		return err
	}
	if o.Topic != "" && t.urlTopic != "" {
		return errors.New("-t and -L both give a topic")
	}
	o.Topic = cmp.Or(o.Topic, t.urlTopic)
	if err := cmp.Or(o.check(), o.addTo(t)); err != nil {
		return err
	}
	payloads, err := o.payloads(ctx, streams.In)
	if err != nil {
		return err
	}

	// What a resumed session delivers stays unacknowledged, for its subscriber.
	s, err := connect(ctx, t, streams.Err, func(*message, func()) {})
	if err != nil {
		return err
	}
	defer s.disconnect()
	template := message{topic: o.Topic, qos: byte(o.QoS), retain: o.Retain, properties: *t.properties["publish"]}
	err = s.publishAll(ctx, template, payloads, o.MaxInflight)
	if err == nil && o.QoS == 0 {
		err = s.link.roundTrip(ctx)
	}
	return err
}

func (o PubOptions) check() error {
	sources := 0
	for _, given := range []bool{o.Message != nil, o.File != "", o.StdinFile, o.StdinLine, o.NullMessage} {
		if given {
			sources++
		}
	}
	switch {
	case o.Topic == "":
		return errors.New("give a topic with -t")
	case sources != 1:
		return errors.New("give the message with exactly one of -m, -f, -s, -l and -n")
	case o.Repeat < 1:
		return fmt.Errorf("--repeat: want at least 1, not %d", o.Repeat)
	case o.StdinLine && (o.Repeat > 1 || o.RepeatDelay != 0):
		return errors.New("--repeat and --repeat-delay do not go with -l")
	case o.MaxInflight < 1 || o.MaxInflight > math.MaxUint16:
		return fmt.Errorf("-M: want 1 to 65535, not %d", o.MaxInflight)
	}
	return cmp.Or(checkSeconds("--repeat-delay", o.RepeatDelay), checkTopic("-t", o.Topic))
}

func checkSeconds(flag string, n float64) error {
	if n >= 0 && n <= math.MaxUint32 {
		return nil
	}
	return fmt.Errorf("%s: want 0 to %d seconds, not %v", flag, uint32(math.MaxUint32), n)
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// payloads reads a single message at once, so that a bad file costs no connection.
func (o PubOptions) payloads(ctx context.Context, stdin io.Reader) (iter.Seq2[[]byte, error], error) {
	var payload []byte
	var err error
	switch {
	case o.StdinLine:
		return lines(stdin), nil
	case o.Message != nil:
		payload = []byte(*o.Message)
	case o.StdinFile:
		payload, err = readPayload(ctx, "standard input", stdin)
	case o.File != "":
		var file *os.File
		if file, err = os.Open(o.File); err == nil {
			defer file.Close()
			payload, err = readPayload(ctx, o.File, file)
		}
	}
	return func(yield func([]byte, error) bool) {
		for sent := 1; yield(payload, nil) && sent < o.Repeat; sent++ {
			time.Sleep(seconds(o.RepeatDelay))
		}
	}, err
}

// readPayload leaves the read behind when ctx ends, since one from a terminal or pipe cannot be cancelled.
func readPayload(ctx context.Context, name string, r io.Reader) ([]byte, error) {
	var payload []byte
	done := make(chan error, 1)
	go func() {
		var err error
		payload, err = io.ReadAll(io.LimitReader(r, maxVariableInteger+1))
		done <- err
	}()
	select {
	case err := <-done:
		if len(payload) > maxVariableInteger {
			err = fmt.Errorf("%s is larger than MQTT's limit of 256 MiB", name)
		}
		return payload, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// lines yields each line without its LF or CRLF, and the first without a byte order mark.
func lines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Buffer(nil, maxVariableInteger)
		for first := true; scanner.Scan(); first = false {
			line := scanner.Bytes()
			if first {
				line = bytes.TrimPrefix(line, []byte("\uFEFF"))
			}
			if !yield(bytes.Clone(line), nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(nil, fmt.Errorf("standard input: %w", err))
		}
	}
}

// publishAll sends in a goroutine and checks the receipts here, so that a
// failure ends the command even while the sender waits for input.
func (s *session) publishAll(ctx context.Context, template message, payloads iter.Seq2[[]byte, error], window int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inflight := make(chan struct{}, window)
	receipts := make(chan receipt, window)
	var sendErr error // set before receipts is closed
	go func() {
		defer close(receipts)
		sendErr = s.sendAll(ctx, template, payloads, inflight, receipts)
	}()

	for {
		var next receipt
		var more bool
		select {
		case next, more = <-receipts:
		case <-ctx.Done():
			return fmt.Errorf("stopped before every message was confirmed: %w", context.Cause(ctx))
		case <-s.link.alive.Done():
			if len(receipts) == 0 {
				return context.Cause(s.link.alive)
			}
			continue // a receipt may hold a refusal, which says more
		}
		if !more {
			return sendErr
		}
		if err := next(ctx); err != nil {
			return err
		}
		<-inflight
	}
}

func (s *session) sendAll(ctx context.Context, template message, payloads iter.Seq2[[]byte, error],
	inflight chan<- struct{}, receipts chan<- receipt,
) error {
	for payload, err := range payloads {
		if err != nil {
			return err
		}
		select {
		case inflight <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		m := template
		m.payload = payload
		next, err := s.publish(ctx, &m)
		if err != nil {
			return err
		}
		receipts <- next
	}
	return nil
}
