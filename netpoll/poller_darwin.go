package netpoll

import (
	"os"

	"golang.org/x/sys/unix"
)

// unreadRequest is FIONREAD, the ioctl that counts a socket's unread bytes.
const unreadRequest = 0x4004667f

type pollEvent = unix.Kevent_t

func openPoller() (int, error) { return unix.Kqueue() }

func waitForEvents(poller int, events []pollEvent) (int, error) {
	return unix.Kevent(poller, nil, events, nil)
}

func descriptorOf(event *pollEvent) int { return int(event.Ident) }

func watchWritable(poller, fd int) error {
	return changeFilter(poller, fd, unix.EVFILT_WRITE, unix.EV_ADD|unix.EV_ONESHOT)
}

func setReading(poller, fd int, read bool) error {
	if read {
		return changeFilter(poller, fd, unix.EVFILT_READ, unix.EV_ENABLE)
	}
	return changeFilter(poller, fd, unix.EVFILT_READ, unix.EV_DISABLE)
}

func changeFilter(poller, fd, filter, flags int) error {
	var change [1]pollEvent
	unix.SetKevent(&change[0], fd, filter, flags)
	_, err := unix.Kevent(poller, change[:], nil, nil)
	return os.NewSyscallError("kevent", err)
}
