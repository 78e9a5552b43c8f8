package tlslayer

import (
	"bytes"
	"crypto/tls"
	"reflect"
)

// keyUpdateSize is that of the only handshake message that a client may send late.
const keyUpdateSize = 5

// readBuffers are private fields of a tls.Conn. Left alone, they keep the size
// of the largest record for as long as the connection lives, and filling them
// allocates. The zero value, for a Go whose fields differ, does leave them alone;
// a test says when that happens.
type readBuffers struct {
	records   *bytes.Buffer
	text      *bytes.Reader // a part of records
	handshake *bytes.Buffer
}

func readBuffersOf(conn *tls.Conn) readBuffers {
	b := readBuffers{
		records:   field[bytes.Buffer](conn, "rawInput"),
		text:      field[bytes.Reader](conn, "input"),
		handshake: field[bytes.Buffer](conn, "hand"),
	}
	if b.records == nil || b.text == nil || b.handshake == nil {
		return readBuffers{}
	}
	return b
}

func field[T any](conn *tls.Conn, name string) *T {
	f := reflect.ValueOf(conn).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// lend makes record the one that is read next, where it lies.
func (b readBuffers) lend(record []byte) bool {
	if b.records == nil {
		return false
	}
	*b.records = *bytes.NewBuffer(record)
	return true
}

// release comes when all records have been read. It reports false if the
// client is making crypto/tls collect a message that cannot be valid.
func (b readBuffers) release() bool {
	if b.records == nil {
		return true
	}
	*b.records = bytes.Buffer{}
	b.text.Reset(nil)
	if b.handshake.Len() == 0 {
		*b.handshake = bytes.Buffer{}
	}
	return b.handshake.Len() < keyUpdateSize
}
