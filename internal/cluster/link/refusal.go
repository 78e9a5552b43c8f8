package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rotamq/rota/internal/quietlog"
)

// The log's lines for a connection that is refused.
const (
	refusedGarbage = "cluster link refused: not a Rota node"
	refusedCluster = "cluster link refused: wrong cluster name"
	refusedSecret  = "cluster link refused: wrong cluster secret"
	refusedVersion = "cluster link refused: no common protocol version"
	refusedNode    = "cluster link refused: unexpected node"
	refusedSlow    = "cluster link refused: no handshake in time"
	refusedCrowd   = "cluster link refused: too many handshakes at once"
)

// A refusal is a fault that an operator should hear of.
type refusal struct{ line, cause string }

func refuse(line, format string, args ...any) error {
	return &refusal{line, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.line + ": " + r.cause }

// isNetworkError tells a connection that broke from one that carried nonsense.
func isNetworkError(err error) bool {
	_, isErrno := errors.AsType[syscall.Errno](err)
	return isErrno || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded)
}

const (
	repeatRefusalAfter = time.Minute
	maxRefusalsKept    = 256
)

// A refusalLog logs one line for a host that keeps retrying.
type refusalLog struct {
	log *quietlog.Logger

	mu     sync.Mutex
	logged map[[2]string]time.Time // by line and host
}

// report logs err if it is a refusal, and says whether it is.
func (l *refusalLog) report(err error, address string) bool {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return false
	}
	host, _, _ := net.SplitHostPort(address)
	if l.isNews([2]string{r.line, host}) {
		l.log.Warn(r.line, "address", address, "cause", r.cause)
	}
	return true
}

func (l *refusalLog) isNews(key [2]string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.logged[key]) < repeatRefusalAfter {
		return false
	}
	if l.logged == nil || len(l.logged) >= maxRefusalsKept {
		l.logged = make(map[[2]string]time.Time)
	}
	l.logged[key] = time.Now()
	return true
}
