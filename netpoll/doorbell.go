package netpoll

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A doorbell wakes a loop through a socket pair, since gnet's own Wake
// allocates.
type doorbell struct {
	rung     atomic.Bool // a byte is on its way, so another is not needed
	fd       int
	listener net.Conn // the end that gnet takes over
}

var chime = []byte{0}

func (d *doorbell) open() error {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return fmt.Errorf("open doorbell: %w", err)
	}
	unix.CloseOnExec(fds[0])
	d.fd = fds[0]
	file := os.NewFile(uintptr(fds[1]), "doorbell")
	d.listener, err = net.FileConn(file)
	_ = file.Close() // FileConn made its own copy
	if err != nil {
		_ = unix.Close(d.fd)
		return fmt.Errorf("open doorbell: %w", err)
	}
	return nil
}

func (d *doorbell) ring() {
	if d.rung.Load() || d.rung.Swap(true) {
		return
	}
	// At most one byte is unread, so this neither blocks nor fails while the
	// loop runs.
	_, _ = writeNow(d.fd, chime)
}

// reset comes before the loop looks for work, so that no ring is missed.
func (d *doorbell) reset() { d.rung.Store(false) }

func (d *doorbell) close() {
	d.rung.Store(true)
	_ = d.listener.Close()
	_ = unix.Close(d.fd)
}
