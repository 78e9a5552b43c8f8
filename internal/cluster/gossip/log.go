package gossip

import (
	"log/slog"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/quietlog"
)

const (
	repeatAfter  = time.Minute
	maxLinesKept = 256

	refusedLine = "refused a caller on the cluster's control port"
)

// A logger keeps what goes on failing from filling the log.
type logger struct {
	*slog.Logger
	quiet *quietlog.Logger

	mu     sync.Mutex
	logged map[[2]string]time.Time
}

func newLogger(log *slog.Logger) *logger {
	return &logger{Logger: log, quiet: quietlog.New(log), logged: map[[2]string]time.Time{}}
}

// once warns, unless it has lately given this line about this subject.
func (l *logger) once(line, subject string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := [2]string{line, subject}
	if time.Since(l.logged[key]) < repeatAfter {
		return
	}
	if len(l.logged) == maxLinesKept {
		clear(l.logged)
	}
	l.logged[key] = time.Now()
	l.quiet.Warn(line, args...)
}

// refusal reports err if it is a refusal, and not a failure of the network.
func (l *logger) refusal(line, address string, err error) {
	if kind := refusalIn(err); kind != nil {
		host, _, _ := net.SplitHostPort(address)
		l.once(line, host+" "+kind.Error(), "address", address, "cause", err)
	}
}

func (l *logger) refused(address string, err error) { l.refusal(refusedLine, address, err) }

var (
	sender   = regexp.MustCompile(`from=(\S+:\d+)`)
	tcpAlone = regexp.MustCompile(`over TCP but UDP probes failed`)
	// Nodes begin with a hello, so whatever fails these checks of memberlist's is no node of this cluster.
	stranger = regexp.MustCompile(`label|[dD]ecrypt|not encrypted|larger than limit`)
)

// Write takes a line of memberlist's log. Nearly all are about failed probes,
// of which only the outcome matters.
func (l *logger) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	from := sender.FindStringSubmatch(line)
	switch {
	case from != nil && stranger.MatchString(line):
		l.refused(from[1], errGarbage)
	case tcpAlone.MatchString(line):
		l.once("a node answered over TCP but not over UDP; the control port needs both", "")
	case !strings.HasPrefix(line, "[DEBUG]"):
		l.Debug("memberlist", "line", quietlog.Clip(line))
	}
	return len(p), nil
}
