package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/rotamq/rota/internal/store/disk"
)

const (
	measureMost  = 16 // files measured, and files rewritten, in one cycle
	patience     = 4  // cycles that a changing file may go unmeasured: it may soon be empty
	blobOverhead = sizeBytes + 1
)

// collector turns snapshots into checkpoints, and takes back the space that
// they do not need. It has a goroutine of its own.
type collector struct {
	store    *Store // for what is shared
	reader   reader
	nextPack uint64
	buffer   []byte
	zstd     *zstd.Encoder
}

// cycle is one run of the collector.
type cycle struct {
	*snapshot
	wallTime int64
	full     bool // take back whatever can be had
	last     bool // the store is closing: only drop what is empty
	quiet    bool // no spare segments are needed

	optional     bool  // the replay is still short, so a checkpoint is only for space
	oldBytes     int64 // of the checkpoint on disk
	tooSoonBy    int64 // ms until a small gain is worth a checkpoint
	logged, work int64 // taken from upkeep

	// Results.
	skipped         bool // no checkpoint was worth writing
	err             error
	checkpointBytes int64 // 0 if none was written
	compactions     int64
	again           int64 // ms until another cycle is worthwhile without any change; 0 = never
	took            time.Duration
}

func (c *collector) run(cy *cycle) {
	started := c.store.clock()
	if cy.err = c.collect(cy); passing(cy.err) {
		cy.err, cy.again = nil, retryAfter
	}
	if cy.full || cy.quiet {
		c.store.space.dropSpares()
	}
	cy.took = c.store.clock().Sub(started)
}

func (c *collector) collect(cy *cycle) error {
	s := c.store
	all := s.catalog.list()
	before := func(segment uint64) []*dataFile {
		return all[:slices.IndexFunc(all, func(f *dataFile) bool { return f.kind == kindLog && f.number == segment })]
	}
	old := before(cmp.Or(cy.spareFrom, cy.place.segment))
	spared := before(cy.place.segment)[len(old):]
	cy.countRefs(old)
	files := slices.DeleteFunc(slices.Clone(old), func(f *dataFile) bool { return f.usage.refs == 0 })
	var packs []*dataFile
	if !cy.last {
		if err := c.measure(cy, files); err != nil {
			return err
		}
		runs := c.plan(cy, files)
		if cy.skipped = cy.optional && !c.worthCheckpoint(cy, old, files, runs); cy.skipped {
			return nil
		}
		var err error
		if files, packs, err = c.compact(cy, files, runs); passing(err) {
			cy.again = retryAfter
		} else if err != nil {
			return err
		}
	}
	if err := c.writeCheckpoint(cy, slices.Concat(files, spared)); err != nil {
		if passing(err) { // so the old checkpoint stands
			for _, pack := range packs {
				_ = s.dir.Remove(pack.name())
			}
		}
		return err
	}
	cy.compactions = int64(len(packs))
	for _, f := range s.catalog.replace(len(old), files) {
		if !cy.full && !cy.quiet && s.catalog.idle(f) && s.space.keepSpare(f) {
			continue
		}
		if err := s.dir.Remove(f.name()); err != nil {
			return err
		}
	}
	return nil
}

// worthCheckpoint weighs the files that would go against a new checkpoint,
// without which none can. If a small gain must wait, it asks for another cycle.
func (c *collector) worthCheckpoint(cy *cycle, old, live []*dataFile, runs [][2]int) bool {
	gain := sizeOf(old) - sizeOf(live)
	for _, run := range runs {
		gain += sizeOf(live[run[0]:run[1]])
	}
	if gain == 0 {
		if _, size := c.encode(cy, live); cy.oldBytes-size < max(cy.oldBytes/8, 4<<10) {
			return false
		}
	}
	if cy.full || gain >= cy.oldBytes || cy.tooSoonBy <= 0 {
		return true
	}
	cy.again = cy.tooSoonBy
	return false
}

func sizeOf(files []*dataFile) (size int64) {
	for _, f := range files {
		size += f.size
	}
	return size
}

// measure finds the live bytes of files whose references have changed.
func (c *collector) measure(cy *cycle, files []*dataFile) error {
	var due []*dataFile
	for _, f := range files {
		if u := &f.usage; u.refs == u.measuredAt {
			continue
		} else if u.steady || u.waited > patience || cy.full {
			due = append(due, f)
		} else {
			cy.again = earlier(cy.again, settleAfter)
		}
	}
	if len(due) == 0 {
		return nil
	}
	if len(due) > measureMost {
		cy.again = 1
		longest := slices.Clone(due)
		slices.SortStableFunc(longest, func(a, b *dataFile) int { return b.usage.waited - a.usage.waited })
		due = slices.DeleteFunc(due, func(f *dataFile) bool { return !slices.Contains(longest[:measureMost], f) })
	}
	sets, err := cy.liveIDs(&c.reader, due)
	if err != nil {
		return err
	}
	c.reader.sizesOnly = true
	defer func() { c.reader.sizesOnly = false }()
	for i, f := range due {
		blobs, blobBytes := f.blobs, f.blobBytes
		if sets[i].len() != f.blobs {
			blobs, blobBytes = 0, 0
			if err := sets[i].read(&c.reader, func(_ uint64, data []byte) error {
				blobs, blobBytes = blobs+1, blobBytes+int64(len(data))
				return nil
			}); err != nil {
				return err
			}
		}
		u := &f.usage
		u.measuredAt, u.waited, u.blobs, u.blobBytes = u.refs, 0, blobs, blobBytes
	}
	return nil
}

// liveBytes is at least what the file's live blobs would take in a plain pack.
func (f *dataFile) liveBytes() int64 {
	if f.usage.measuredAt == 0 {
		return f.blobBytes + f.blobs*blobOverhead
	}
	return f.usage.blobBytes + f.usage.blobs*blobOverhead
}

// worthRewriting also asks for another cycle at the time when it will be.
func (c *collector) worthRewriting(cy *cycle, f *dataFile) bool {
	if f.usage.measuredAt == 0 {
		return false
	}
	whole := f.size
	if f.kind == kindPack {
		whole = f.blobBytes + f.blobs*blobOverhead
	}
	if live := f.liveBytes(); live <= whole/2 || (cy.full && live < whole-whole/8) {
		return true
	}
	if !c.store.compressCold || f.compressed {
		return false
	}
	if wait := f.sealTime + c.store.tuning.coldAfter - cy.wallTime; wait > 0 {
		cy.again = earlier(cy.again, wait)
		return false
	}
	return f.usage.steady
}

// plan picks runs of neighbouring files, each to become one pack.
func (c *collector) plan(cy *cycle, files []*dataFile) (runs [][2]int) {
	target := c.store.tuning.segmentBytes
	var total int64
	taken, floor := 0, 0
	for i := 0; i < len(files); i++ {
		if !c.worthRewriting(cy, files[i]) {
			continue
		}
		if total >= target || taken >= measureMost || (cy.full && total > 0 && total+files[i].liveBytes() > target) {
			cy.again = 1
			break
		}
		from, size := i, files[i].liveBytes()
		for i+1 < len(files) && i-from < measureMost && total+size+files[i+1].liveBytes() <= target && c.worthRewriting(cy, files[i+1]) {
			i++
			size += files[i].liveBytes()
		}
		// Taking in smaller packs keeps their number logarithmic.
		for from > floor && files[from-1].kind == kindPack {
			small := files[from-1].liveBytes()
			if small > max(size, target/256) || total+size+small > target {
				break
			}
			from, size = from-1, size+small
		}
		runs = append(runs, [2]int{from, i + 1})
		total, taken, floor = total+size, taken+i+1-from, i+1
	}
	return runs
}

// compact rewrites files that are mostly dead. Even with an error, it returns
// a complete list of files, and the new packs among them.
func (c *collector) compact(cy *cycle, files []*dataFile, runs [][2]int) (after, packs []*dataFile, err error) {
	if len(runs) == 0 {
		return files, nil, nil
	}
	var sources []*dataFile
	for _, run := range runs {
		sources = append(sources, files[run[0]:run[1]]...)
	}
	sets, err := cy.liveIDs(&c.reader, sources)
	done := 0
	for _, run := range runs {
		if err != nil || c.store.closing.Load() {
			break
		}
		from := files[run[0]:run[1]]
		var pack *dataFile
		if pack, err = c.writePack(cy, from, sets[:len(from)]); err != nil {
			break
		}
		after = append(after, files[done:run[0]]...)
		if pack != nil {
			after, packs = append(after, pack), append(packs, pack)
			cy.again = earlier(cy.again, settleAfter) // to measure it, and compress it when cold
		}
		sets, done = sets[len(from):], run[1]
	}
	if len(packs) > 0 {
		if syncErr := syncFile(c.store.dir); syncErr != nil {
			err = syncErr
		}
	}
	return append(after, files[done:]...), packs, err
}

// encode gives one copy of the checkpoint, and the size of the file with both.
func (c *collector) encode(cy *cycle, files []*dataFile) (parts [3][]byte, size int64) {
	parts = cy.encode(c.buffer, c.store.storeID, c.nextPack, files)
	c.buffer = parts[2]
	return parts, 2 * int64(len(parts[0])+len(parts[1])+len(parts[2]))
}

// writeCheckpoint atomically replaces the checkpoint.
func (c *collector) writeCheckpoint(cy *cycle, files []*dataFile) error {
	s := c.store
	parts, size := c.encode(cy, files)
	const temp = checkpointName + tempSuffix
	err := writeFile(s.dir, temp, append(parts[:], parts[:]...))
	if disk.NoSpace(err) {
		s.space.shed(size)
		err = writeFile(s.dir, temp, append(parts[:], parts[:]...))
	}
	if err == nil {
		err = s.dir.Rename(temp, checkpointName)
	}
	if err == nil {
		err = syncFile(s.dir)
	}
	if err == nil {
		cy.checkpointBytes = size
	}
	return err
}

// writeFile leaves a synced file or none.
func writeFile(dir disk.Dir, name string, parts [][]byte) error {
	f, err := dir.Create(name)
	if err != nil {
		return err
	}
	var offset int64
	for _, part := range parts {
		if err == nil && len(part) > 0 {
			_, err = f.WriteAt(part, offset)
			offset += int64(len(part))
		}
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = dir.Remove(name)
	}
	return err
}
