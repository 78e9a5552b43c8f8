package netpoll

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
)

// eagerReads is how many reads are answered at once after a turn that found
// nothing to batch. Putting a turn off costs three system calls, which a lone
// request and reply would pay every time. A turn that writes more than
// eagerWrites sockets ends that, as other reads could have shared those writes.
const (
	eagerReads  = 31
	eagerWrites = 2
)

// A loop that finds gatherReads sockets ready in one round is saturated. It then
// lets less than gatherBytes of pushed output wait up to gatherTime for more,
// as a write costs about the same whatever its size. Replies never wait, and
// the first quieter round sends everything.
const (
	gatherReads = 8
	gatherBytes = 32 << 10
	gatherTime  = time.Millisecond
)

// yieldInterval keeps a busy loop under the 10 ms at which Go's monitor thread
// takes its processor away. Each time it does, the monitor wakes every 20 µs
// for a while, which cost a loop on one core an eighth of its time.
const yieldInterval = 4 * time.Millisecond

// A Driver is the work that a loop does between reading and writing.
type Driver interface {
	// Turn runs after a round of reads or a Wake, before sockets are written.
	Turn()
	// Pending reports whether writing the sockets left work for another turn.
	Pending() bool
	// Tick runs every TickInterval, at the start of a turn; less often while
	// the driver is idle, and then ahead of the next event.
	Tick()
	// Idle reports that, unless an event comes, Tick has nothing to do for that long.
	Idle(period time.Duration) bool
}

// LoopOptions configure a Loop.
type LoopOptions struct {
	// InputLimit bounds the bytes of unfinished input. Past it, large frames
	// are read one connection at a time.
	InputLimit int
	// InputTimeout closes a connection whose large frame keeps others waiting.
	InputTimeout time.Duration
	Log          *slog.Logger
}

// A Loop is one event loop and the connections that it owns.
type Loop struct {
	options  LoopOptions
	client   *gnet.Client
	bell     doorbell
	drains   *drainPoller
	ticker   *time.Ticker
	stopTick chan struct{}
	workers  sync.WaitGroup

	// Any goroutine.
	ticked   atomic.Bool
	hasTasks atomic.Bool
	taskMu   sync.Mutex
	tasks    []func()

	// This loop only.
	driver      Driver
	pollFD      int // gnet's poller
	now         time.Time
	yielded     time.Time
	timers      timerHeap
	touched     []*Conn       // have output to write this turn
	spillAt     int           // output size at which a socket is written mid-turn
	resumed     []*Conn       // have input to offer again
	closing     []*Conn       // to be closed at the end of this turn
	congested   map[int]*Conn // by descriptor
	large       largeFrames
	inBuffers   bufferCache
	outBuffers  bufferCache
	asideBytes  int // the part of inputBytes that handlers hold
	inputBytes  int
	inputRoom   int // capacity of every Conn.in
	outputBytes int
	reading     *Conn // whose Receive is running
	gathering   bool
	resting     bool      // ticks come every restInterval
	stirred     bool      // there was a turn since that of the last tick
	flushed     time.Time // when a turn last left nothing to gather
	reads       int       // since the last turn
	eager       int       // reads left to answer without waiting for others
}

// NewLoop returns a loop that does nothing until Start.
func NewLoop(options LoopOptions) (*Loop, error) {
	l := &Loop{
		options:   options,
		stopTick:  make(chan struct{}),
		now:       time.Now(),
		spillAt:   spillMax,
		congested: make(map[int]*Conn),
	}
	if err := l.bell.open(); err != nil {
		return nil, err
	}
	return l, nil
}

// Start runs the loop. Until then its caller may act as the loop.
func (l *Loop) Start(driver Driver) (err error) {
	l.driver, l.ticker = driver, time.NewTicker(TickInterval)
	if l.drains, err = openDrainPoller(); err != nil {
		return err
	}
	client, err := gnet.NewClient(&events{loop: l},
		gnet.WithNumEventLoop(1), gnet.WithReadBufferCap(readSize), gnet.WithLogger(gnetLogger{l.options.Log}))
	if err == nil {
		err = client.Start()
	}
	if err != nil {
		return fmt.Errorf("start event loop: %w", err)
	}
	l.client = client
	if _, err := client.EnrollContext(l.bell.listener, &l.bell); err != nil {
		return fmt.Errorf("start event loop: %w", err)
	}
	l.workers.Go(func() { l.drains.run(l.Wake) })
	l.workers.Go(l.relayTicks)
	return nil
}

// Stop closes the remaining connections and ends the loop; afterwards its
// caller may act as the loop. Wake stays safe to call until Close.
func (l *Loop) Stop() error {
	var err error
	if l.client != nil {
		err = l.client.Stop()
	}
	close(l.stopTick)
	if l.drains == nil {
		return err
	}
	if stuck := l.drains.interrupt(); stuck != nil {
		return errors.Join(err, stuck)
	}
	l.workers.Wait()
	l.drains.close()
	return err
}

// Close frees a stopped loop, once nothing can call Wake any more.
func (l *Loop) Close() { l.bell.close() }

// Wake asks for a turn. Any goroutine may call it.
func (l *Loop) Wake() { l.bell.ring() }

// Do runs task on the loop, in the order of the calls. Any goroutine may call it.
func (l *Loop) Do(task func()) {
	l.taskMu.Lock()
	l.tasks = append(l.tasks, task)
	l.taskMu.Unlock()
	l.hasTasks.Store(true)
	l.Wake()
}

// Now is the time at which the current read or turn began.
func (l *Loop) Now() time.Time { return l.now }

// OutputBytes is the memory held for sockets that are full.
func (l *Loop) OutputBytes() int { return l.outputBytes }

// afterRead ends the turn now if the loop is quiet. Otherwise it rings the
// doorbell, which gnet reports after the other sockets that are ready.
func (l *Loop) afterRead() {
	if l.eager > 0 {
		l.eager--
		l.turn()
		return
	}
	l.reads++
	l.Wake()
}

func (l *Loop) onBell() {
	l.bell.reset()
	if l.ticked.Load() && !l.hasTasks.Load() {
		l.now = time.Now()
	} else {
		l.beginEvent()
	}
	if l.reads == 1 {
		l.eager = eagerReads
	}
	if l.gathering = l.reads >= gatherReads && l.now.Sub(l.flushed) < gatherTime; !l.gathering {
		l.flushed = l.now
	}
	l.reads = 0
	if l.hasTasks.Load() {
		l.runTasks()
	}
	for fd, ok := l.drains.ready.Pop(); ok; fd, ok = l.drains.ready.Pop() {
		if c := l.congested[fd]; c != nil {
			c.onDrained()
		}
	}
	if l.ticked.Load() {
		l.tickAndTurn()
	} else {
		l.turn()
	}
}

func (l *Loop) runTasks() {
	l.hasTasks.Store(false)
	l.taskMu.Lock()
	tasks := l.tasks
	l.tasks = nil
	l.taskMu.Unlock()
	for _, task := range tasks {
		task()
	}
}

func (l *Loop) turn() {
	l.stirred = true
	visit(&l.resumed, (*Conn).offerAgain)
	if l.driver.Turn(); len(l.touched) > eagerWrites {
		l.eager = 0
	}
	visit(&l.touched, (*Conn).flush)
	l.spillAt = spillMax
	visit(&l.closing, (*Conn).closeSocket)
	if len(l.resumed)+len(l.touched)+len(l.closing) > 0 || l.driver.Pending() {
		l.Wake()
	}
	if l.now.Sub(l.yielded) > yieldInterval {
		l.yielded = l.now
		runtime.Gosched()
	}
}

// visit calls f on each listed connection and removes it. Those that f adds
// stay for the next turn.
func visit(list *[]*Conn, f func(*Conn)) {
	n := len(*list)
	if n == 0 {
		return
	}
	for i := range n {
		f((*list)[i])
	}
	*list = slices.Delete(*list, 0, n)
}
