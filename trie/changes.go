package trie

import "sync/atomic"

const (
	stampBits  = 12
	stampCount = 1 << stampBits
)

// stampID indexes changeLog.stamps. Many paths share each one, which can only
// cause a needless walk.
type stampID uint16

// changeLog tells matchers whether a result may be out of date.
//
// A writer changes the trie, then a stamp, then the version. A reader loads the
// version before it walks, so any write that the walk may have missed leaves a
// later stamp by the time the writer returns.
type changeLog struct {
	_       [64]byte      // keeps writes to version off the root's cache line
	version atomic.Uint64 // the number of completed writes
	_       [64]byte
	stamps  [stampCount]atomic.Uint64 // the version that last changed a path
}

// next returns the version of the write under way. The caller holds the trie's mutex.
func (c *changeLog) next() uint64 { return c.version.Load() + 1 }

// record completes a write. The caller holds the trie's mutex.
func (c *changeLog) record(id stampID) {
	version := c.next()
	c.stamps[id].Store(version)
	c.version.Store(version)
}

// changedSince reports whether a write after version touched one of the stamps.
func (c *changeLog) changedSince(version uint64, stamps []stampID) bool {
	for _, id := range stamps {
		if c.stamps[id%stampCount].Load() > version {
			return true
		}
	}
	return false
}
