package engine

import (
	"bytes"
	"fmt"
)

// These carry a single node's stored state into a new cluster.

// ExportRetained reports whether a single node's stored object is a retained
// message, and returns a copy for a Keeper, without a stamp.
func ExportRetained(key, value []byte) (topic string, _ Retained, taken bool, _ error) {
	if len(key) == 0 || key[0] != retainedPrefix {
		return "", Retained{}, false, nil
	}
	r := retainedMessage{data: bytes.Clone(value)}
	var m Message
	if _, err := r.decode(&m); err != nil {
		return "", Retained{}, true, fmt.Errorf("retained message on %q: %w", key[1:], err)
	}
	return string(m.Topic), Retained{ExpiresAt: m.ExpiresAt, Data: r.data}, true, nil
}

// Import gives the catalog a subscription from a single node's store, and
// returns its new queue, or 0 if it had ended. Any goroutine may call it.
func (e *Engine) Import(stored []byte) (queue uint64, _ error) {
	d, err := e.decodeDefinition(stored)
	if err != nil || d.ended {
		return 0, err
	}
	queue, _ = e.cluster.Catalog.Create(d.entry())
	return queue, nil
}
