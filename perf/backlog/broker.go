package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/perf/internal/server"
)

const sampleEvery = 10 * time.Millisecond

// A broker is a node whose peak memory is sampled, through its restarts.
type broker struct {
	*server.Node
	ready        time.Duration // after the latest restart's exec
	stopSampling func()
	peak         atomic.Int64
}

// withBroker runs measure on a new directory.
func withBroker(ctx context.Context, o options, measure func(context.Context, *broker, options) error) error {
	n, err := server.Start(ctx, server.Options{Binary: *rota, Dir: o.dir, Flags: []string{
		"--memory", o.memory, "--loops", strconv.Itoa(o.loops), "--sync", "always",
	}})
	if err != nil {
		return err
	}
	b := &broker{Node: n}
	b.startSampling()
	err = measure(ctx, b, o)
	b.stopSampling()
	return errors.Join(context.Cause(ctx), err, n.Close())
}

// crash kills the broker and starts it again. The next peak is the new process's, from its exec.
func (b *broker) crash(ctx context.Context) error {
	b.stopSampling()
	b.Kill()
	b.peak.Store(0)
	if err := b.Launch(ctx); err != nil {
		return err
	}
	b.startSampling()
	err := b.AwaitReady(ctx)
	b.ready = time.Since(b.Started)
	return err
}

func (b *broker) startSampling() {
	var sampler sync.WaitGroup
	pid, done := b.PID(), make(chan struct{})
	sampler.Go(func() { b.sample(pid, done) })
	b.stopSampling = sync.OnceFunc(func() {
		close(done)
		sampler.Wait()
	})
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
func (b *broker) takePeak() int64 { return max(b.peak.Swap(0), anonymousBytes(b.PID())) }

// anonymousBytes is 0 where there is no /proc.
func anonymousBytes(pid int) (size int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
	_, _ = fmt.Sscan(string(rest), &size)
	return size << 10
}

func (b *broker) diskBytes() (total int64) {
	entries, _ := os.ReadDir(b.Data) // what is gone takes no space
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}
