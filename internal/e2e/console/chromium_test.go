package console

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// browserPatience allows for a cold browser on a machine that is busy with other tests.
const browserPatience = 4 * rig.Patience

type object = map[string]any

// A chromium is a browser, driven by the DevTools protocol over two pipes. It
// opens no port, and exits when they close, so it cannot outlive the tests.
type chromium struct {
	profile string
	log     rig.Buffer
	exited  chan struct{}

	mu       sync.Mutex
	commands *os.File
	lastID   int
	waiting  map[int]chan message
	events   map[string][]message // by session
}

// A message is a reply if it has an ID, and otherwise an event.
type message struct {
	ID                int
	SessionID, Method string
	Params, Result    json.RawMessage
	Error             *struct{ Message string }
}

// All tests share one browser, since starting it is what takes longest.
var shared struct {
	once    sync.Once
	browser *chromium
	err     error
}

func sharedChromium(t *testing.T) *chromium {
	t.Helper()
	path := needChromium(t)
	shared.once.Do(func() { shared.browser, shared.err = startChromium(path) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.browser
}

func startChromium(path string) (*chromium, error) {
	profile, profileErr := os.MkdirTemp("", "rota-chromium-")
	itsInput, commands, inputErr := os.Pipe()
	replies, itsOutput, outputErr := os.Pipe()
	if err := errors.Join(profileErr, inputErr, outputErr); err != nil {
		return nil, err
	}
	defer itsInput.Close()
	defer itsOutput.Close()
	c := &chromium{
		profile: profile, commands: commands, exited: make(chan struct{}),
		waiting: map[int]chan message{}, events: map[string][]message{},
	}
	cmd := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile,
		"--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		// One other name leads to loopback, and no name leads anywhere else.
		"--host-resolver-rules=MAP "+otherName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // or it refuses to start
	}
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{itsInput, itsOutput}, &c.log, time.Second
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, os.Remove(profile))
	}
	go c.read(bufio.NewReader(replies))
	go func() {
		_ = cmd.Wait() // an early exit fails whatever needs the browser
		close(c.exited)
	}()
	return c, nil
}

func stopChromium() {
	if c := shared.browser; c != nil {
		_ = c.commands.Close()
		select {
		case <-c.exited:
		case <-time.After(rig.Patience):
		}
		_ = os.RemoveAll(c.profile)
	}
}

func (c *chromium) read(replies *bufio.Reader) {
	for {
		var m message
		text, err := replies.ReadBytes(0)
		if err != nil || json.Unmarshal(text[:len(text)-1], &m) != nil {
			return
		}
		c.mu.Lock()
		if m.ID != 0 {
			c.waiting[m.ID] <- m
			delete(c.waiting, m.ID)
		} else {
			c.events[m.SessionID] = append(c.events[m.SessionID], m)
		}
		c.mu.Unlock()
	}
}

// call sends a command to a session, or with none to the browser. It decodes
// the reply into result, unless that is nil.
func (c *chromium) call(session, method string, params object, result any) error {
	reply := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	c.waiting[c.lastID] = reply
	text, err := json.Marshal(struct {
		ID        int    `json:"id"`
		SessionID string `json:"sessionId,omitempty"`
		Method    string `json:"method"`
		Params    object `json:"params,omitempty"`
	}{c.lastID, session, method, params})
	c.mu.Unlock()
	if err == nil {
		_, err = c.commands.Write(append(text, 0))
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", method, err, &c.log)
	}
	select {
	case m := <-reply:
		if m.Error != nil {
			return fmt.Errorf("%s: %s", method, m.Error.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-c.exited:
		return fmt.Errorf("%s: the browser exited:\n%s", method, &c.log)
	case <-time.After(browserPatience):
		return fmt.Errorf("%s: no reply", method)
	}
}

// seen returns the parameters of a session's events of one kind.
func (c *chromium) seen(session, method string) (all []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range c.events[session] {
		if event.Method == method {
			all = append(all, string(event.Params))
		}
	}
	return all
}
