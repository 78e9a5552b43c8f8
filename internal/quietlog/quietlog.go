// Package quietlog limits the rate of log lines that clients can cause at will.
package quietlog

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	burst     = 50
	perSecond = 5
	clipBytes = 128
)

// A Logger passes on a burst of lines with one message, and then a few a
// second. The next line that passes says how many did not. It is safe for
// concurrent use.
type Logger struct {
	log *slog.Logger
	now func() time.Time

	mu      sync.Mutex
	buckets map[string]*bucket // by message, so that one flood hides no other line
}

type bucket struct {
	tokens     float64
	filled     time.Time
	suppressed int
}

// New returns a Logger that writes to log.
func New(log *slog.Logger) *Logger {
	return &Logger{log: log, now: time.Now, buckets: make(map[string]*bucket)}
}

// Warn logs a warning. message must be a constant.
func (l *Logger) Warn(message string, args ...any) { l.write(slog.LevelWarn, message, args) }

// Info is Warn at a lower level.
func (l *Logger) Info(message string, args ...any) { l.write(slog.LevelInfo, message, args) }

func (l *Logger) write(level slog.Level, message string, args []any) {
	suppressed, ok := l.take(message)
	if !ok {
		return
	}
	if suppressed > 0 {
		args = append(args, "suppressed", suppressed)
	}
	l.log.Log(context.Background(), level, message, args...)
}

func (l *Logger) take(message string) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	b := l.buckets[message]
	if b == nil {
		b = &bucket{tokens: burst, filled: now}
		l.buckets[message] = b
	}
	b.tokens, b.filled = min(b.tokens+now.Sub(b.filled).Seconds()*perSecond, burst), now
	if b.tokens < 1 {
		b.suppressed++
		return 0, false
	}
	b.tokens--
	suppressed, b.suppressed = b.suppressed, 0
	return suppressed, true
}

// Clip shortens a client's text to a length fit for a log line or a label.
func Clip(text string) string {
	if len(text) <= clipBytes {
		return text
	}
	return strings.ToValidUTF8(text[:clipBytes], "") + "…"
}

// Address is the text of a client's address, which a closed socket may have lost.
func Address(address net.Addr) string {
	if address == nil {
		return ""
	}
	return address.String()
}
