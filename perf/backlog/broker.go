package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const sampleEvery = 10 * time.Millisecond

// A broker is rota serve on one data directory, through its restarts.
type broker struct {
	command func() *exec.Cmd
	data    string

	addr    string
	started time.Time // just before the exec
	ready   time.Duration
	process *exec.Cmd
	logged  chan struct{} // closed at the end of its log
	sampler sync.WaitGroup
	peak    atomic.Int64
}

// withBroker runs measure on a new directory. When ctx ends the broker is
// killed, which ends every client's wait.
func withBroker(ctx context.Context, o options, measure func(*broker, options) error) error {
	data, err := os.MkdirTemp(o.dir, "rota-backlog-")
	if err != nil {
		return err
	}
	b := &broker{data: data, command: func() *exec.Cmd {
		return exec.CommandContext(ctx, o.binary, "serve", "--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", data,
			"--memory", o.memory, "--loops", strconv.Itoa(o.loops), "--sync", "always", "--log-format", "json", "--log-level", "info")
	}}
	if err = b.start(); err == nil {
		err = measure(b, o)
	}
	b.kill()
	return errors.Join(context.Cause(ctx), err, os.RemoveAll(data))
}

func (b *broker) start() error {
	process := b.command()
	pipe, err := process.StderrPipe()
	if b.started = time.Now(); err == nil {
		err = process.Start()
	}
	if err != nil {
		return fmt.Errorf("start rota serve: %w", err)
	}
	log, logged := bufio.NewReader(pipe), make(chan struct{})
	b.process, b.logged = process, logged
	b.sampler.Go(func() { b.sample(process.Process.Pid, logged) })
	defer func() {
		go func() {
			defer close(logged)
			_, _ = io.Copy(os.Stderr, log)
		}()
	}()
	for {
		var entry struct{ Msg, MQTT string }
		line, err := log.ReadBytes('\n')
		if json.Unmarshal(line, &entry) == nil && entry.Msg == "ready" {
			b.addr, b.ready = entry.MQTT, time.Since(b.started)
			return nil
		}
		_, _ = os.Stderr.Write(line)
		if err != nil {
			return errors.New("rota serve ended before it was ready")
		}
	}
}

func (b *broker) kill() {
	if b.process == nil {
		return
	}
	_ = b.process.Process.Kill() // it may have ended
	<-b.logged
	b.sampler.Wait()
	b.peak.Store(0)      // or it would count for the next process
	_ = b.process.Wait() // the status is the signal
	b.process = nil
}

func (b *broker) sample(pid int, done <-chan struct{}) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		if now := anonymousBytes(pid); now > b.peak.Load() {
			b.peak.Store(now)
		}
		select {
		case <-ticker.C:
		case <-done:
			return
		}
	}
}

// takePeak returns the most anonymous memory since the last call.
func (b *broker) takePeak() int64 { return max(b.peak.Swap(0), anonymousBytes(b.process.Process.Pid)) }

// anonymousBytes is 0 where there is no /proc.
func anonymousBytes(pid int) (size int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
	_, _ = fmt.Sscan(string(rest), &size)
	return size << 10
}

func (b *broker) diskBytes() (total int64) {
	entries, _ := os.ReadDir(b.data) // what is gone takes no space
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}
