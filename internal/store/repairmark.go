package store

// RepairMark is the key of an object that Repair leaves, so that the next start
// knows that objects may be missing. Its user deletes it.
const RepairMark = "!"

// mayOrphan reports whether the losses may include objects that refer to queues.
func (r *Report) mayOrphan() bool {
	return r.LostCheckpoint || r.LostTail || r.LostBatches > 0 || len(r.LostObjects) > 0
}

// putRepairMark stores the mark in a pack of its own, so that it takes effect
// together with the repaired checkpoint.
func (s *Store) putRepairMark() (*dataFile, error) {
	id := s.nextID
	s.nextID++
	s.putObject([]byte(RepairMark), id)
	pack := &dataFile{
		fileID: fileID{s.storeID, kindPack, s.collector.nextPack}, sealTime: s.wallTime,
		spans: [streams]span{{id, s.nextID}, {s.nextPage, s.nextPage}},
	}
	s.collector.nextPack++
	w := packWriter{pack: pack}
	return w.write(s.dir, func() error { return w.addBlob(id, []byte("repaired")) })
}
