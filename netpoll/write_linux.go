package netpoll

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// writeNow writes to a socket without blocking, and so without telling Go's
// scheduler. sendto also skips the file layer's checks that write goes through.
func writeNow(fd int, data []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
