package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A server is a running rota serve. The exported fields come from the log line
// in which it says that it is ready.
type server struct {
	Msg, MQTT, AMQP, Admin string

	process *exec.Cmd
	logged  chan struct{} // closed at the end of its log
}

func startServer(ctx context.Context, binary, data string) (*server, error) {
	s := &server{logged: make(chan struct{})}
	s.process = command(ctx, binary, "serve", "--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--admin", "127.0.0.1:0",
		"--data", data, "--loops", strconv.Itoa(*loops), "--log-format", "json", "--log-level", "info")
	s.process.Stderr = nil
	pipe, err := s.process.StderrPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start rota serve: %w", err)
	}
	log := bufio.NewReader(pipe)
	for {
		line, err := log.ReadBytes('\n')
		if json.Unmarshal(line, s) == nil && s.Msg == "ready" {
			break
		}
		_, _ = os.Stderr.Write(line)
		if err != nil {
			return nil, errors.Join(errors.New("rota serve ended before it was ready"), s.process.Wait())
		}
	}
	go func() {
		defer close(s.logged)
		_, _ = io.Copy(os.Stderr, log)
	}()
	return s, nil
}

func (s *server) stop() error {
	_ = s.process.Process.Signal(syscall.SIGTERM) // Wait tells if it had ended
	<-s.logged
	if err := s.process.Wait(); err != nil {
		return fmt.Errorf("rota serve: %w", err)
	}
	return nil
}
