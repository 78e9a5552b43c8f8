package partition

import (
	"context"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	// postMost is the largest entry that is posted. All of a node's posts share
	// one connection, where a larger one would hold up heartbeats and leases.
	postMost = 4 << 20
	bulkMost = 1<<31 - 1
)

// A bulkSend is an append that has a stream of its own.
type bulkSend struct {
	entry   position
	endedAt int64 // or 0
	cancel  context.CancelFunc
}

// sendBulk has one append on its way to each replica. Raft repeats what is dropped here.
// It also repeats one that has arrived and is being synced, as posts overtake the stream.
func (g *group) sendBulk(node uint64, m *raftpb.Message) {
	to, entry := m.GetTo(), position{m.GetTerm(), m.Entries[0].GetIndex()}
	if last := g.bulk[to]; last != nil && (last.endedAt == 0 || last.entry == entry) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &bulkSend{entry: entry, cancel: cancel}
	g.bulk[to] = b
	head := note{partition: g.partition, kind: kindBulk, position: position{index: uint64(2 + proto.Size(m))}}
	g.world.stream(ctx, node, head, func(w io.Writer) error {
		post, err := g.appendPost(nil, m)
		if err == nil {
			_, err = w.Write(post)
		}
		return err
	}, func(error) {
		cancel()
		b.endedAt = g.now
	})
}
