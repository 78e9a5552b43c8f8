package load

import "encoding/binary"

// Every payload starts with a stamp: the publisher and its sequence number in
// one word, then the time at which the message was meant to be sent.
const (
	stampSize = 16
	seqBits   = 44
)

func putStamp(payload []byte, publisher int, seq uint64, due int64) {
	binary.LittleEndian.PutUint64(payload[8:], uint64(due))
	binary.LittleEndian.PutUint64(payload, uint64(publisher)<<seqBits|seq)
}

func stampOrigin(payload []byte) (publisher int, seq uint64) {
	word := binary.LittleEndian.Uint64(payload)
	return int(word >> seqBits), word & (1<<seqBits - 1)
}

func stampDue(payload []byte) int64 { return int64(binary.LittleEndian.Uint64(payload[8:])) }
