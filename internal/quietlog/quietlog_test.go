package quietlog

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

type rig struct {
	*Logger
	out   bytes.Buffer
	clock time.Time
}

func newRig() *rig {
	r := new(rig)
	r.Logger = New(slog.New(slog.NewTextHandler(&r.out, nil)))
	r.now = func() time.Time { return r.clock }
	return r
}

// flood returns the lines that passed.
func (r *rig) flood(message string, count int) []string {
	r.out.Reset()
	for range count {
		r.Warn(message, "client", "c")
	}
	return strings.FieldsFunc(r.out.String(), func(c rune) bool { return c == '\n' })
}

func TestBurstThenTrickle(t *testing.T) {
	r := newRig()
	if lines := r.flood("fault", burst+30); len(lines) != burst || !strings.HasSuffix(lines[0], "level=WARN msg=fault client=c") {
		t.Fatalf("the burst is %q", lines)
	}
	r.clock = r.clock.Add(time.Second)
	lines := r.flood("fault", 20)
	if len(lines) != perSecond || !strings.HasSuffix(lines[0], " suppressed=30") || strings.Contains(lines[1], "suppressed") {
		t.Fatalf("a second later: %q", lines)
	}
	r.clock = r.clock.Add(time.Hour)
	if lines := r.flood("fault", 10*burst); len(lines) != burst {
		t.Fatalf("a quiet hour saved up %d lines", len(lines))
	}
}

func TestFloodHidesNoOtherMessage(t *testing.T) {
	r := newRig()
	r.flood("common", 10*burst)
	if lines := r.flood("rare", 1); len(lines) != 1 || strings.Contains(lines[0], "suppressed") {
		t.Errorf("got %q", lines)
	}
}

func TestGoroutinesShareOneBurst(t *testing.T) {
	r := newRig()
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for range burst {
				r.Warn("fault")
			}
		})
	}
	workers.Wait()
	if got := strings.Count(r.out.String(), "\n"); got != burst {
		t.Errorf("%d lines passed, want %d", got, burst)
	}
}

func TestClip(t *testing.T) {
	fits := strings.Repeat("a", clipBytes)
	for text, want := range map[string]string{
		"":             "",
		fits:           fits,
		fits + "b":     fits + "…",
		fits[1:] + "€": fits[1:] + "…",
	} {
		if got := Clip(text); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}
