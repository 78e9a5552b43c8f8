package rig

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// logTail is how much of a log a failed test shows, in bytes.
const logTail = 3000

// Log is what the current process has logged.
func (b *Broker) Log() string { return b.run.log.String() }

// TrimLog forgets all but the end of Log, which in a long run would grow without
// limit. A report of a crash or a race is kept.
func (b *Broker) TrimLog() {
	log := &b.run.log
	log.mu.Lock()
	defer log.mu.Unlock()
	if !crashLine.Match(log.text.Bytes()) {
		log.text.Next(max(0, log.text.Len()-logTail))
	}
}

// LogLines returns the lines of Log that hold all of parts.
func (b *Broker) LogLines(parts ...string) (lines []string) {
	for line := range strings.Lines(b.Log()) {
		if containsAll(line, parts) {
			lines = append(lines, line)
		}
	}
	return lines
}

// WaitLog waits for a line that holds all of parts, and returns the first.
func (b *Broker) WaitLog(parts ...string) string {
	b.t.Helper()
	Eventually(b.t, "a log line with "+strings.Join(parts, " and "), func() bool { return len(b.LogLines(parts...)) > 0 })
	return b.LogLines(parts...)[0]
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// A Buffer collects a program's output while a test reads it.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
