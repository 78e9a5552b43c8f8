package shard

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// An ID of a queue or an owner is a zero bit, an epoch, a serial number and a home.
const (
	homeBits   = 8
	epochShift = 63 - meta.EpochBits
	serialBits = epochShift - homeBits

	// anyLoop is a home that no partition has. It marks the IDs from NewID.
	anyLoop = 0xff
)

type idSource struct {
	serial atomic.Uint64
	epoch  atomic.Uint64 // the latest that was not 0
}

// NewID is for a queue, or for an owner whose holds any loop may release. Without
// a lease it has the node's last epoch; before the first, it is not fit to be stored.
func (s *Store) NewID() uint64 { return s.newID(anyLoop) }

// NewOwner is NewID for an owner that one loop at a time uses. Its low byte is the client's Home.
func (s *Store) NewOwner(clientID string) uint64 { return s.newID(s.Home(clientID)) }

func (s *Store) newID(home uint8) uint64 {
	epoch := s.epoch()
	if epoch == 0 {
		epoch = s.ids.epoch.Load()
	} else {
		s.ids.epoch.Store(epoch)
	}
	serial := s.ids.serial.Add(1) & (1<<serialBits - 1)
	return epoch<<epochShift | serial<<homeBits | uint64(home)
}

// EpochOf returns the epoch in which NewID or NewOwner gave an ID.
func EpochOf(id uint64) uint64 { return id >> epochShift }

// Home is the partition of a client's messages.
func (s *Store) Home(clientID string) uint8 { return s.partitionOf(engine.Origin(clientID)) }

// PartitionOf returns where a message belongs, given its head as stored.
func (s *Store) PartitionOf(head []byte) uint8 {
	return s.partitionOf(binary.LittleEndian.Uint32(head[1:]))
}

func (s *Store) partitionOf(n uint32) uint8 { return uint8(n % uint32(s.options.Partitions)) }

func (s *Store) homeOf(owner uint64) uint8 { return s.partitionOf(uint32(uint8(owner))) }

// messageID is what the engine knows a partition's message by.
func messageID(partition uint8, stored uint64) uint64 { return stored<<8 | uint64(partition) }

func splitID(message uint64) (partition uint8, stored uint64) { return uint8(message), message >> 8 }
