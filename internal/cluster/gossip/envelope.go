package gossip

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/rotamq/rota/internal/quietlog"
)

// Why a node is refused.
var (
	errGarbage   = errors.New("not a Rota node's control traffic")
	errCluster   = errors.New("wrong cluster name")
	errSecret    = errors.New("wrong cluster secret")
	errVersion   = errors.New("no common protocol version")
	errDuplicate = errors.New("duplicate node name")
	errCopied    = errors.New("copied data directory")
)

// refusalIn returns which of those err is, or nil.
func refusalIn(err error) error {
	for _, refusal := range []error{errGarbage, errCluster, errSecret, errVersion, errDuplicate, errCopied} {
		if errors.Is(err, refusal) {
			return refusal
		}
	}
	return nil
}

const (
	magic      = "ROTA"
	headerSize = len(magic) + 1 + 2
)

// A sealer writes and reads envelopes, which carry hellos and beacons:
//
//	magic, the name's length (1 byte), the body's length (2, big-endian), the cluster's name, body
//
// The body is JSON under AES-GCM. The name is in the clear, so that a wrong
// name can be told from a wrong secret. All versions must share this layout.
type sealer struct {
	cluster string
	aead    cipher.AEAD
}

func newSealer(cluster string, key []byte) (sealer, error) {
	key, err := hkdf.Expand(sha256.New, key, "envelope", 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{cluster, aead}, err
}

func (s sealer) write(w io.Writer, value any) error {
	plain, err := json.Marshal(value)
	if err != nil {
		return err
	}
	size := len(plain) + s.aead.Overhead()
	if size > 1<<16-1 {
		return fmt.Errorf("%d bytes do not fit an envelope", size)
	}
	envelope := binary.BigEndian.AppendUint16(append([]byte(magic), byte(len(s.cluster))), uint16(size))
	_, err = w.Write(s.aead.Seal(append(envelope, s.cluster...), nil, plain, nil))
	return err
}

func (s sealer) read(r io.Reader, value any) error {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	if string(header[:len(magic)]) != magic {
		return errGarbage
	}
	nameSize, bodySize := int(header[len(magic)]), int(binary.BigEndian.Uint16(header[len(magic)+1:]))
	rest := make([]byte, nameSize+bodySize)
	if _, err := io.ReadFull(r, rest); err != nil {
		return err
	}
	if name := string(rest[:nameSize]); name != s.cluster {
		return fmt.Errorf("%w: that node's is %q, and this one's is %q", errCluster, quietlog.Clip(name), s.cluster)
	}
	plain, err := s.aead.Open(nil, nil, rest[nameSize:], nil)
	if err != nil {
		return fmt.Errorf("%w: every node of %q needs the same one", errSecret, s.cluster)
	}
	if err := json.Unmarshal(plain, value); err != nil {
		return fmt.Errorf("%w: %w", errVersion, err)
	}
	return nil
}
