package store

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/rotamq/rota/internal/store/disk"
)

var (
	// ErrLocked means that another process has the directory open.
	ErrLocked = disk.ErrLocked
	// ErrNewerFormat means that a later version of Rota wrote the directory.
	ErrNewerFormat = disk.ErrNewerFormat
	// ErrShortage means that Save or Apply lacked space or descriptors. Nothing
	// that Save was given may be acknowledged; repeat the call later.
	ErrShortage = errors.New("the store cannot write for now")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the store is closed")
	// ErrStaleSnapshot means that the replica's own log already has the snapshot's last entry.
	ErrStaleSnapshot = errors.New("the replica already has all that is in the snapshot")

	errMalformed = errors.New("malformed contents")
	errAbsent    = errors.New("not stored")
)

// DamageError locates data that was synced and no longer reads back.
type DamageError struct {
	Dir, File string
	Offset    int64
	Reason    string
	Replica   bool
}

// IsDamage reports whether err, from any call or from Failed, means that the
// store has lost something that it had synced.
func IsDamage(err error) bool { return errors.As(err, new(*DamageError)) }

func (e *DamageError) Error() string {
	if e.Replica {
		return fmt.Sprintf("replica %q is damaged: %s; its node rebuilds it from the other replicas", e.Dir, e.Place())
	}
	return fmt.Sprintf("store %q is damaged: %s; restore a backup, or run `rota store repair --data %q`, "+
		"which keeps the original files and reports what was lost", e.Dir, e.Place(), e.Dir)
}

// Place describes the damage without the advice.
func (e *DamageError) Place() string {
	return fmt.Sprintf("%s at offset %d: %s", e.File, e.Offset, e.Reason)
}

// guard runs read, which touches mappings, and turns a memory fault (a failing
// device, a file cut short) into the error that describe gives for its address.
func guard(describe func(address uintptr) error, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if fault, ok := cause.(interface{ Addr() uintptr }); ok {
			if err = describe(fault.Addr()); err != nil {
				return
			}
		}
		panic(cause)
	}()
	return read()
}
