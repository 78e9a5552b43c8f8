package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/perf/internal/server"
)

// goRuntime stands for the locks of Go's scheduler, allocator and profiler.
const goRuntime = "Go's runtime"

// contention is the time that was waited for locks, by the function that held them.
type contention map[string]time.Duration

func readContention(ctx context.Context, n *server.Node) (contention, error) {
	page, err := n.Get(ctx, "/debug/pprof/mutex?debug=1")
	if err != nil {
		return nil, err
	}
	return parseContention(string(page))
}

// parseContention reads a mutex profile as text. A record is "CYCLES COUNT @ ADDRESSES",
// and then a line "# ADDRESS FUNCTION+OFFSET FILE" for each frame, from the unlock up.
func parseContention(text string) (contention, error) {
	var perSecond, period float64
	if _, err := fmt.Sscanf(text, "--- mutex:\ncycles/second=%f\nsampling period=%f\n", &perSecond, &period); err != nil {
		return nil, fmt.Errorf("the mutex profile has an unknown form: %w", err)
	}
	if period == 0 {
		return nil, errors.New("the broker's mutex profile is off")
	}
	c := contention{}
	for record := range strings.SplitSeq(text, "\n\n") {
		var cycles float64
		var frames []string
		for line := range strings.Lines(record) {
			if fields := strings.Fields(line); len(fields) > 2 && fields[2] == "@" {
				_, _ = fmt.Sscan(fields[0], &cycles)
			} else if len(fields) > 2 && fields[0] == "#" {
				name, _, _ := strings.Cut(fields[2], "+0x")
				frames = append(frames, name)
			}
		}
		if cycles > 0 {
			c[holder(frames)] += time.Duration(cycles / perSecond * float64(time.Second))
		}
	}
	return c, nil
}

// holder names the caller of a lock of package sync. Any other lock is the runtime's.
func holder(frames []string) string {
	isSync := func(name string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "internal/"), "sync.") }
	caller := slices.IndexFunc(frames, func(name string) bool { return !isSync(name) })
	if caller < 1 || !strings.HasSuffix(frames[0], "nlock") && !strings.HasSuffix(frames[0], "nlockSlow") {
		return goRuntime
	}
	return frames[caller]
}

func (c contention) since(before contention) contention {
	added := contention{}
	for name, total := range c {
		if total > before[name] {
			added[name] = total - before[name]
		}
	}
	return added
}

func (c contention) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if name != goRuntime {
			fmt.Fprintf(&text, "  %v of waiting for a lock that %s held\n", c[name].Round(time.Microsecond), name)
		}
	}
	if text.Len() == 0 {
		text.WriteString("  None in the locks of Rota or its libraries.\n")
	}
	return text.String() + fmt.Sprintf("  %v in those of %s. Times are estimates from a sample of the waits.\n",
		c[goRuntime].Round(time.Microsecond), goRuntime)
}
