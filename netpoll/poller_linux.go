package netpoll

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// unreadRequest is the ioctl that counts a socket's unread bytes.
const unreadRequest = unix.SIOCINQ

type pollEvent = unix.EpollEvent

func openPoller() (int, error) { return unix.EpollCreate1(unix.EPOLL_CLOEXEC) }

func waitForEvents(poller int, events []pollEvent) (int, error) {
	return unix.EpollWait(poller, events, -1)
}

func descriptorOf(event *pollEvent) int { return int(event.Fd) }

func watchWritable(poller, fd int) error {
	event := pollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: int32(fd)}
	err := unix.EpollCtl(poller, unix.EPOLL_CTL_MOD, fd, &event)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &event)
	}
	return os.NewSyscallError("epoll_ctl", err)
}

func setReading(poller, fd int, read bool) error {
	event := pollEvent{Fd: int32(fd)}
	if read {
		event.Events = unix.EPOLLIN | unix.EPOLLPRI
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(poller, unix.EPOLL_CTL_MOD, fd, &event))
}
