package bench

import (
	"fmt"
	"io"
	"os"
	"time"
)

// progress keeps one line up to date on a terminal. Elsewhere it prints a line
// for each run, and another now and then during a long one.
type progress struct {
	out      io.Writer
	terminal bool
	interval time.Duration

	label, stage string
	began, shown time.Time
	counted      time.Time // when the stage had made this many deliveries:
	delivered    int64
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, interval: 5 * time.Second}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			p.terminal, p.interval = true, 250*time.Millisecond
		}
	}
	return p
}

func (p *progress) begin(label string) {
	p.label, p.began, p.shown = label, time.Now(), time.Now()
	p.update("starting", 0)
}

func (p *progress) update(stage string, delivered int64) {
	now := time.Now()
	changed := stage != p.stage
	if changed {
		p.stage, p.counted, p.delivered = stage, now, delivered
	}
	if due := now.Sub(p.shown) >= p.interval || changed && p.terminal; !due {
		return
	}
	text := fmt.Sprintf("%s: %s, %.0f s", p.label, stage, now.Sub(p.began).Seconds())
	if !changed {
		text += fmt.Sprintf(", %s deliveries/s", number(float64(delivered-p.delivered)/now.Sub(p.counted).Seconds()))
	}
	p.shown, p.counted, p.delivered = now, now, delivered
	if p.terminal {
		p.clear()
		_, _ = io.WriteString(p.out, text)
	} else {
		p.line(text)
	}
}

// line prints text that stays.
func (p *progress) line(text string) {
	p.clear()
	_, _ = fmt.Fprintln(p.out, text)
}

func (p *progress) clear() {
	if p.terminal {
		_, _ = io.WriteString(p.out, "\r\x1b[K")
	}
}
