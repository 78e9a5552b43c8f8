package shard

import (
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/store"
)

// fences are the records that refuse the epochs which this node knows to be over.
type fences struct {
	leases  *meta.Leases
	records *store.Proposal // never changed; nil before the first leases
}

// current returns another pointer whenever the leases have changed.
func (f *fences) current(self uint64, leases *meta.Leases) *store.Proposal {
	if leases == f.leases || leases == nil {
		return f.records
	}
	f.leases, f.records = leases, new(store.Proposal)
	for node, lease := range *leases {
		if over := lease.Epoch - flag(lease.Leased); node != self && lease.Epoch != 0 && over != 0 {
			f.records.Fence(node, over)
		}
	}
	return f.records
}
