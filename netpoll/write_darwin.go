package netpoll

import "golang.org/x/sys/unix"

func writeNow(fd int, data []byte) (int, error) { return unix.Write(fd, data) }
