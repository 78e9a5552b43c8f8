package store

import (
	"bufio"
	"fmt"
	"io"
	"time"
)

// shownMost is how much of a definition or key a line shows.
const shownMost = 200

func quoted(text string) string {
	if len(text) > shownMost {
		return fmt.Sprintf("%q... (%d bytes)", text[:shownMost], len(text))
	}
	return fmt.Sprintf("%q", text)
}

func byteSize(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}

// Summary gives the store's size in one line.
func (r *Report) Summary() string {
	var bytes, messages int64
	for _, f := range r.Files {
		bytes += f.Bytes
	}
	for _, q := range r.Queues {
		messages += q.Messages
	}
	return fmt.Sprintf("files: %d (%s), queues: %d, queued messages: %d, holds: %d, objects: %d",
		len(r.Files), byteSize(bytes), len(r.Queues), messages, r.Holds, r.ObjectCount)
}

// Loses reports whether the damage takes anything with it.
func (r *Report) Loses() bool {
	return r.LostCheckpoint || r.LostTail || r.LostBatches+r.LostHeldMessages > 0 || len(r.LostMessages)+len(r.LostObjects) > 0
}

// lines buffers text, and keeps the first error for Flush.
type lines struct{ *bufio.Writer }

func (l lines) add(format string, args ...any) { _, _ = fmt.Fprintf(l, format+"\n", args...) }

// WriteContents lists the files, queues and objects, one to a line.
func (r *Report) WriteContents(w io.Writer) error {
	out := lines{bufio.NewWriter(w)}
	out.add("format: %d, last batch: %d, %s", FormatVersion, r.Index, r.Summary())
	if p := r.Replica; p != nil {
		out.add("replica %x term=%d vote=%x last-entry=%d voters=%x learners=%x", p.ID, p.Term, p.Vote, p.LastIndex, p.Voters, p.Learners)
	}
	for _, f := range r.Files {
		out.add("file %s bytes=%d items=%d compressed=%t", f.Name, f.Bytes, f.Items, f.Compressed)
	}
	for _, q := range r.Queues {
		out.add("queue %d messages=%d definition=%s", q.ID, q.Messages, quoted(q.Definition))
	}
	for _, o := range r.Objects {
		out.add("object bytes=%d key=%s", o.Bytes, quoted(o.Key))
	}
	return out.Flush()
}

// WriteDamage lists the damage and what is lost with it, one to a line.
func (r *Report) WriteDamage(w io.Writer) error {
	out := lines{bufio.NewWriter(w)}
	for _, damage := range r.Damage {
		out.add("damaged: %s", damage.Place())
	}
	if r.Replica != nil && len(r.Damage) > 0 {
		out.add("its node rebuilds this replica from the others, if there are any; only a repair has the losses below")
	}
	if r.LostCheckpoint {
		out.add("lost: the checkpoint, and with it every queue, hold and object from before the oldest segment")
	}
	if r.LostBatches > 0 {
		out.add("lost: batches of changes: %d, with messages or values: %d; acknowledgements among them are undone", r.LostBatches, r.LostInBatches)
	}
	if r.LostTail {
		out.add("lost: whatever the log had after batch %d", r.Index)
	}
	for _, q := range r.LostMessages {
		out.add("lost: messages: %d, of queue %d %s", q.Messages, q.ID, quoted(q.Definition))
	}
	for _, key := range r.LostObjects {
		out.add("lost: object %s", quoted(key))
	}
	if r.LostHeldMessages > 0 {
		out.add("lost: messages in flight: %d", r.LostHeldMessages)
	}
	if r.mayOrphan() && r.Replica == nil {
		out.add("kept: subscriptions whose sessions are lost, with their backlogs; the start after a repair names them in its log")
	}
	if len(r.Damage) > 0 && !r.Loses() {
		out.add("lost: nothing")
	}
	return out.Flush()
}

// PrintProgress returns a Progress that writes a line to w each second, so that
// short work prints none.
func PrintProgress(w io.Writer, task string) Progress {
	last := time.Now()
	return func(done, total int64) {
		if time.Since(last) < time.Second {
			return
		}
		if last = time.Now(); total > 0 {
			_, _ = fmt.Fprintf(w, "%s: %d%%\n", task, min(100*done/total, 99))
		} else {
			_, _ = fmt.Fprintf(w, "%s: %s\n", task, byteSize(done))
		}
	}
}
