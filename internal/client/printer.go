package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/trie"
)

// A printer decides what becomes of each delivery. It acknowledges a message
// once it is written out or deliberately skipped, and nothing after it is done.
type printer struct {
	options SubOptions
	out     io.Writer
	layout  layout
	exclude *trie.Matcher[struct{}] // the filters of -T

	busy     chan struct{} // holds a token from a write to its acknowledgement
	printed  atomic.Int64
	removals topicQueue

	done   context.Context // its cause is a failed write, or context.Canceled
	finish context.CancelCauseFunc
}

func newPrinter(o SubOptions, streams Streams) (*printer, error) {
	layout, err := newLayout(o, streams.Terminal)
	if err != nil {
		return nil, err
	}
	p := &printer{options: o, out: streams.Out, layout: layout, busy: make(chan struct{}, 1)}
	exclusions := trie.New[struct{}]()
	for _, filter := range o.FilterOut {
		exclusions.Insert(filter, struct{}{})
	}
	p.exclude = exclusions.NewMatcher()
	p.removals.added = make(chan struct{}, 1)
	p.done, p.finish = context.WithCancelCause(context.Background())
	if o.ExitAfterSub {
		p.finish(nil) // a resumed session keeps its backlog
	}
	return p, nil
}

func (p *printer) handle(m *message, ack func()) {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	o := &p.options
	if p.done.Err() != nil {
		return
	}
	if o.RetainedOnly && !m.retain {
		p.finish(nil)
		return
	}

	excluded := len(p.exclude.Match([]byte(m.topic))) > 0
	if skipped := excluded || o.SkipRetained && m.retain; !skipped {
		if _, err := p.out.Write(p.layout.render(m, time.Now())); err != nil {
			p.finish(fmt.Errorf("cannot print: %w", err))
			return
		}
		p.printed.Add(1)
	}
	ack()
	// An empty one is a removal itself, echoed under --retain-as-published.
	if o.RemoveRetained && m.retain && !excluded && len(m.payload) > 0 {
		p.removals.add(m.topic)
	}
	if o.Count > 0 && p.printed.Load() == int64(o.Count) {
		p.finish(nil)
	}
}

// stop lets a message that is being printed get its acknowledgement, unless the output is stuck.
func (p *printer) stop() error {
	p.finish(nil)
	select {
	case p.busy <- struct{}{}:
		<-p.busy
	case <-time.After(closeTimeout):
	}
	if err := context.Cause(p.done); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// A topicQueue never makes the handler wait: the answers that drain it arrive
// behind the deliveries that fill it. The broker's retained messages bound it.
type topicQueue struct {
	mu     sync.Mutex
	topics []string
	added  chan struct{}
}

func (q *topicQueue) add(topic string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.topics = append(q.topics, topic)
	signal(q.added)
}

func (q *topicQueue) take() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	topics := q.topics
	q.topics = nil
	return topics
}
