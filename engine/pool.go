package engine

import "math/bits"

const (
	// Size classes go 64, 96, 128, 192 … 1.5 MiB. Larger messages are left to
	// the garbage collector.
	sizeClasses   = 30
	smallestClass = 64
	unpooled      = sizeClasses

	// messageOverhead is what a Message and its backlog entry cost.
	messageOverhead = 160

	// Free messages move between loops in chains of about this size, since a
	// message is often freed on another loop than the one that made it.
	chainBytes = 32 << 10

	poisonByte = 0xDB
)

func classOf(size int) int {
	if size <= smallestClass {
		return 0
	}
	width := bits.Len(uint(size - 1))
	half := (size - 1) >> (width - 2) & 1
	return min(2*(width-7)+1+half, unpooled)
}

func classSize(class int) int { return (2 + class&1) << (class/2 + 5) }

// A freeList is a loop's free messages of one class. Keeping a full chain in
// reserve stops a loop at the boundary from trading on every message.
type freeList struct {
	head    *Message
	bytes   int // of head
	reserve *Message
}

func (l *Loop) allocate(size int) *Message {
	class := classOf(size)
	if class == unpooled {
		return &Message{class: unpooled, memory: make([]byte, size)}
	}
	free := &l.free[class]
	if free.head == nil {
		free.head, free.reserve = free.reserve, nil
		if free.head == nil {
			free.head, _ = l.engine.messages[class].Get().(*Message)
		}
		if free.head == nil {
			free.bytes = 0
			return &Message{class: uint8(class), memory: make([]byte, classSize(class))}
		}
		free.bytes = chainBytes
	}
	m := free.head
	free.head = m.next
	free.bytes -= len(m.memory)
	return m
}

func (l *Loop) recycle(m *Message) {
	if poison {
		for i := range m.memory {
			m.memory[i] = poisonByte
		}
	}
	l.messageBytes -= int64(len(m.memory) + messageOverhead)
	if m.class == unpooled {
		return
	}
	free := &l.free[m.class]
	if free.bytes >= chainBytes {
		if free.reserve != nil {
			l.engine.messages[m.class].Put(free.reserve)
		}
		free.reserve, free.head, free.bytes = free.head, nil, 0
	}
	m.next, free.head = free.head, m
	free.bytes += len(m.memory)
}

// copyMessage returns a pooled copy of m with that many references.
func (l *Loop) copyMessage(m *Message, refs int32) *Message {
	c := l.allocate(m.size())
	l.messageBytes += int64(len(c.memory) + messageOverhead)
	topicEnd := copy(c.memory, m.Topic)
	propertiesEnd := topicEnd + copy(c.memory[topicEnd:], m.Properties)
	end := propertiesEnd + copy(c.memory[propertiesEnd:], m.Payload)
	c.Topic, c.Properties, c.Payload = c.memory[:topicEnd], c.memory[topicEnd:propertiesEnd], c.memory[propertiesEnd:end]
	c.ExpiresAt, c.QoS, c.Retain, c.Format = m.ExpiresAt, m.QoS, m.Retain, m.Format
	c.refs.Store(refs)
	return c
}

// Retain returns a version of a delivered message that lives until Release.
func (l *Loop) Retain(m *Message) *Message {
	if m.memory == nil {
		if l.routed == nil {
			// One copy serves all recipients; endRouting drops the extra reference.
			l.routed = l.copyMessage(m, 2)
			return l.routed
		}
		m = l.routed
	}
	m.refs.Add(1)
	return m
}

// Release undoes Retain.
func (l *Loop) Release(m *Message) {
	switch refs := m.refs.Add(-1); {
	case refs == 0:
		l.recycle(m)
	case refs < 0:
		panic("engine: message released twice")
	}
}

// endRouting follows the last use of a borrowed message.
func (l *Loop) endRouting() {
	if l.routed != nil {
		l.Release(l.routed)
		l.routed = nil
	}
}
