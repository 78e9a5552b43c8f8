package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const (
	stampBytes = 8
	payloadMax = 8 << 20
	variants   = 65521 // a prime
)

// payloads are a stamp, then random bytes that the stamp chooses.
type payloads struct {
	size  int
	noise []byte
}

func newPayloads(size int) payloads {
	p := payloads{size, make([]byte, size+variants)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.noise) // it cannot fail
	return p
}

func (p payloads) filler(stamp uint64) []byte { return p.noise[stamp%variants:][:p.size-stampBytes] }

func (p payloads) append(dst []byte, stamp uint64) []byte {
	return append(binary.BigEndian.AppendUint64(dst, stamp), p.filler(stamp)...)
}

func (p payloads) check(payload []byte) (uint64, error) {
	if len(payload) != p.size {
		return 0, fmt.Errorf("a message has %d bytes, and not %d", len(payload), p.size)
	}
	stamp := binary.BigEndian.Uint64(payload)
	if !bytes.Equal(payload[stampBytes:], p.filler(stamp)) {
		return 0, fmt.Errorf("message %d has the wrong contents", stamp)
	}
	return stamp, nil
}
