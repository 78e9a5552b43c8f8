package main

import (
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"
)

func ownContention(t *testing.T) contention {
	t.Helper()
	var text strings.Builder
	if err := pprof.Lookup("mutex").WriteTo(&text, 1); err != nil {
		t.Fatal(err)
	}
	c, err := parseContention(text.String())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func hog(mu *sync.Mutex) {
	mu.Lock()
	time.Sleep(time.Millisecond)
	mu.Unlock()
}

// The profile's text is Go's to change, and a misreading would report no contention.
func TestContentionNamesTheHolder(t *testing.T) {
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	before := ownContention(t)
	var mu sync.Mutex
	for range 1000 {
		var hogs sync.WaitGroup
		for range 4 {
			hogs.Go(func() { hog(&mu) })
		}
		hogs.Wait()
		if after := ownContention(t); strings.Contains(after.since(before).String(), ".hog held") {
			if text := after.since(after).String(); !strings.Contains(text, "None") {
				t.Errorf("with nothing new: %s", text)
			}
			return
		}
	}
	t.Errorf("the lock is missing from:\n%s", ownContention(t))
}
