package store

import "math/bits"

// AllData, as a Scan's with, asks for the data of unmarked messages too.
const AllData uint8 = 0xff

const (
	scansMost = borrowedMost / 2 // that share a read, and pages that it fetches for them
	scanPages = borrowedMost / 4 // fetched for one scan, so that its acks find them in memory
)

// scans go through the reader in rounds. Each round picks its messages twice:
// first to know what to fetch, and then to answer with what the queue still has.
type scans struct {
	activeScans  []scan // the reader's, in turn
	waitingScans []scan // oldest first
	stalledScans []scan // wait for their journal to be polled
}

// selection is the messages that a scan wants.
type selection struct {
	only, with uint8
	due        bool
}

type scan struct {
	journal *Journal
	token   uint64
	q       *queue
	selection
	after, through  uint64 // the IDs that are left
	messages, bytes int64  // left
	pages           int    // that it may still fetch
}

// Scan asks for the messages that a queue has at this place in the batch, fed or
// not, from those above after on. It is not logged, and does not move the feed.
//
// It takes those with one of the marks in only (0 for all), and if due, only those
// past their deadline. It reads the data of those with one of the marks in with
// (AllData for all). It leaves out what is acknowledged, expired or deleted before
// its turn comes, and ends after so many messages, after the message whose data
// reaches bytes, or after a few pages of the index.
//
// Feed.Scanned and Feed.ScanEnded answer it. Several scans end in any order.
func (j *Journal) Scan(token, queue, after uint64, only, with uint8, due bool, messages, bytes int) {
	j.addControl(control{
		kind: controlScan, token: token, queue: queue, after: after,
		selection: selection{only, with, due}, messages: int64(messages), bytes: int64(bytes),
	})
}

func (s *Store) beginScan(j *Journal, c *control) {
	sc := scan{
		journal: j, token: c.token, q: s.queues[c.queue], selection: c.selection,
		after: c.after, messages: c.messages, bytes: max(c.bytes, 1), pages: scanPages,
	}
	if sc.q != nil && sc.q.backlog > 0 {
		sc.through = sc.q.pages[len(sc.q.pages)-1].last
	}
	if sc.spent() {
		s.endScan(&sc)
		return
	}
	s.waitingScans = append(s.waitingScans, sc)
}

func (sc *scan) spent() bool { return sc.after >= sc.through || sc.messages <= 0 || sc.bytes <= 0 }

func (s *Store) endScan(sc *scan) {
	s.emitScan(sc, event{kind: eventScanEnded, subject: sc.after, amount: int64(flag(sc.after < sc.through))}, nil)
}

func (s *Store) resumeScans() {
	s.waitingScans, s.stalledScans = append(s.waitingScans, s.stalledScans...), nil
}

// mayHave judges a page by its summary.
func (sel selection) mayHave(p *page, now int64) bool {
	deadline := p.firstDeadline()
	if sel.only == MarkNotify {
		deadline = p.lapses
	}
	return (sel.only == 0 || sel.only&p.marks != 0) && (!sel.due || isDue(deadline, now))
}

func isDue(deadline, now int64) bool { return deadline != 0 && deadline <= now }

// pick gives the bits of the IDs that the scan wants, and of those with data.
func (sc *scan) pick(w word, m wordMarks, now int64) (wanted, withData uint64) {
	if sc.due && !isDue(w.deadline, now) {
		return 0, 0
	}
	if wanted = w.above(sc.after) &^ w.above(sc.through); sc.only != 0 {
		wanted &= m.marked(sc.only)
	}
	if sc.with == AllData {
		return wanted, wanted
	}
	return wanted, m.marked(sc.with)
}

// nextPage gives the first page from i on that may have something for the scan, or -1.
func (sc *scan) nextPage(i int, now int64) int {
	for pages := sc.q.pages; i < len(pages) && pages[i].first <= sc.through; i++ {
		if sc.mayHave(&pages[i], now) {
			return i
		}
	}
	return -1
}

// walk moves after over the scan's messages while visit takes them. If a page on
// disk stops it, it returns that page's index, and otherwise -1.
func (sc *scan) walk(now int64, visit func(id uint64, withData bool) bool) int {
	for i := sc.nextPage(sc.q.pageFrom(sc.after+1), now); i >= 0; i = sc.nextPage(i+1, now) {
		p, going := &sc.q.pages[i], true
		if sc.after = max(sc.after, p.first-1); p.body == nil {
			return i
		}
		p.words(sc.after, func(w word, m wordMarks) bool {
			wanted, withData := sc.pick(w, m, now)
			for ; wanted != 0 && going; wanted &= wanted - 1 {
				id := w.base + uint64(bits.TrailingZeros64(wanted))
				if going = visit(id, withData&wanted&-wanted != 0); going {
					sc.after = id
				}
			}
			return going
		})
		if !going {
			return -1
		}
	}
	sc.after = sc.through
	return -1
}

// admitScans fills the places at the reader.
func (s *Store) admitScans() {
	taken := 0
	for ; taken < len(s.waitingScans) && len(s.activeScans) < scansMost; taken++ {
		if sc := s.waitingScans[taken]; sc.journal.out.clogged {
			s.stalledScans = append(s.stalledScans, sc)
		} else {
			s.activeScans = append(s.activeScans, sc)
		}
	}
	clear(s.waitingScans[:taken])
	if taken == len(s.waitingScans) && cap(s.waitingScans) <= readMessages {
		s.waitingScans = s.waitingScans[:0]
	} else if s.waitingScans = s.waitingScans[taken:]; len(s.waitingScans) == 0 {
		s.waitingScans = nil
	}
}

// share is how many messages one round may give the scan.
func (sc *scan) share(scans int) int64 { return min(sc.messages, int64(readMessages/scans)) }

// planScans adds what the next round needs to a read.
func (s *Store) planScans(r *read) {
	s.admitScans()
	for i := range s.activeScans {
		sc := &s.activeScans[i]
		part := readPart{from: len(r.scans.ids), credit: sc.bytes}
		trial, room := *sc, sc.share(len(s.activeScans))
		next := trial.walk(s.wallTime, func(id uint64, withData bool) bool {
			if withData {
				r.scans.ids = append(r.scans.ids, id)
			}
			room--
			return room > 0
		})
		part.to = len(r.scans.ids)
		r.scans.parts = append(r.scans.parts, part)
		for pages := scansMost / len(s.activeScans); next >= 0 && min(pages, sc.pages) > 0 && room > 0; next = sc.nextPage(next+1, s.wallTime) {
			p := &sc.q.pages[next]
			if p.body == nil {
				r.pages = append(r.pages, pageRead{q: sc.q, first: p.first, blob: p.blob, forScan: true})
				pages, sc.pages = pages-1, sc.pages-1
			}
			if room--; sc.only == 0 && !sc.due {
				room -= int64(p.count - 1)
			}
		}
	}
}

// answerScans ends a round.
func (s *Store) answerScans(r *messageRead) error {
	active := s.activeScans
	kept := active[:0]
	for i, sc := range active {
		room := sc.share(len(active))
		if sc.journal.out.clogged && i > 0 { // scans may share a message, but not its copies
			room = 0
		}
		ended, err := s.answerScan(&sc, room, r, &r.parts[i])
		switch {
		case err != nil:
			return err
		case ended:
			s.endScan(&sc)
		case sc.journal.out.clogged:
			s.stalledScans = append(s.stalledScans, sc)
		default:
			kept = append(kept, sc)
		}
	}
	clear(active[len(kept):])
	s.activeScans = kept
	return nil
}

func (s *Store) answerScan(sc *scan, room int64, r *messageRead, part *readPart) (ended bool, err error) {
	onDisk := sc.walk(s.wallTime, func(id uint64, withData bool) bool {
		if room == 0 || sc.bytes <= 0 {
			return false
		}
		e, data := event{kind: eventScanned, subject: id}, []byte(nil)
		if withData {
			var ok bool
			if data, ok, err = r.result(part, id, &s.catalog); !ok {
				return false
			}
			e.kind, e.amount = eventScannedData, int64(len(data))
		}
		s.emitScan(sc, e, data)
		room, sc.messages, sc.bytes = room-1, sc.messages-1, sc.bytes-e.amount
		return true
	})
	return sc.spent() || (onDisk >= 0 && sc.pages == 0), err
}
