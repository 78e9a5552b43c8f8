package consensus

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store/disk"
)

// The log is one file: magic, a random salt, and records. A record is its
// length, the checksum of its body, the checksum of those two with its offset
// and the salt, and the body. Each is synced before the next is written, so
// only the last can be torn. The first has the snapshot.
const (
	logName    = "log"
	logMagic   = "rotaraf1" // its last digit is the format version, of the machine's entries and snapshots too
	saltSize   = 8
	headerSize = 24

	// A log has one of these names until it is whole.
	compactedName = "log.compacted"
	restartedName = "log.restarted"
)

var little = binary.LittleEndian

// ErrDamaged is a log that has lost something that it had synced.
var ErrDamaged = errors.New("the Raft log is damaged")

// A record is what one Ready asks to be saved.
type record struct {
	state    *raftpb.HardState
	snapshot *raftpb.Snapshot // or nil
	entries  []*raftpb.Entry
}

// The body is a message of the kind that Raft itself defines for a write to storage.
func (r record) appendBody(dst []byte) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(dst, &raftpb.Message{
		Term: new(r.state.GetTerm()), Vote: new(r.state.GetVote()), Commit: new(r.state.GetCommit()),
		Snapshot: r.snapshot, Entries: r.entries,
	})
}

func decodeRecord(body []byte) (record, error) {
	var m raftpb.Message
	err := proto.Unmarshal(body, &m)
	return record{&raftpb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}, m.Snapshot, m.Entries}, err
}

type logFile struct {
	dir        disk.Dir
	file       disk.File
	salt       uint64
	base, size int64 // the ends of the first record and of the last
}

// openLog passes each record to replay.
func openLog(dir disk.Dir, replay func(record) error) (*logFile, error) {
	l := &logFile{dir: dir}
	err := l.load(replay)
	if err != nil {
		return nil, err
	}
	if l.file, err = dir.Open(logName); err != nil {
		return nil, err
	}
	// What a killed process wrote may not be on the disk yet.
	if err := errors.Join(l.file.Resize(l.size), l.file.Sync(), dir.Sync()); err != nil {
		return nil, errors.Join(err, l.file.Close())
	}
	return l, nil
}

// load changes nothing on the disk.
func (l *logFile) load(replay func(record) error) error {
	mapping, err := l.dir.Map(logName)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: its file is missing", ErrDamaged)
	} else if err != nil {
		return err
	}
	defer mapping.Unmap()
	return l.read(mapping.Bytes, replay)
}

func (l *logFile) read(data []byte, replay func(record) error) error {
	if err := checkStart(data); err != nil {
		return err
	}
	l.size = int64(len(logMagic) + saltSize)
	l.salt = little.Uint64(data[len(logMagic):])
	for {
		body, ok := l.bodyAt(data, l.size)
		if !ok {
			break
		}
		r, err := decodeRecord(body)
		if err == nil {
			err = replay(r)
		}
		if err != nil {
			return fmt.Errorf("the Raft log at byte %d: %w", l.size, err)
		}
		if l.size += headerSize + int64(len(body)); l.base == 0 {
			l.base = l.size
		}
	}
	damaged := l.base == 0
	for offset := l.size + 1; !damaged && offset < int64(len(data)); offset++ {
		_, damaged = l.bodyAt(data, offset)
	}
	if damaged {
		return fmt.Errorf("%w at byte %d", ErrDamaged, l.size)
	}
	return nil
}

func checkStart(data []byte) error {
	const digit = len(logMagic) - 1
	if len(data) >= len(logMagic)+saltSize && string(data[:digit]) == logMagic[:digit] {
		switch found, known := data[digit]-'0', logMagic[digit]-'0'; {
		case found == known:
			return nil
		case found > known && found <= 9:
			return fmt.Errorf("the Raft log has %w", disk.NewerFormat(uint64(found), uint64(known)))
		}
	}
	return fmt.Errorf("%w at its start", ErrDamaged)
}

func (l *logFile) bodyAt(data []byte, offset int64) (body []byte, ok bool) {
	if data = data[offset:]; len(data) < headerSize {
		return nil, false
	}
	length := little.Uint64(data)
	if length > uint64(len(data)-headerSize) || little.Uint64(data[16:]) != l.headerSum(data, offset) {
		return nil, false
	}
	body = data[headerSize:][:length]
	return body, xxhash.Sum64(body) == little.Uint64(data[8:])
}

func (l *logFile) headerSum(header []byte, offset int64) uint64 {
	return xxhash.Sum64(header[:16]) ^ l.salt ^ uint64(offset)
}

// encode appends a record to bytes that will be written at the end of the file.
func (l *logFile) encode(dst []byte, r record) ([]byte, error) {
	start := len(dst)
	dst, err := r.appendBody(append(dst, make([]byte, headerSize)...))
	if err != nil {
		return nil, err
	}
	header, body := dst[start:], dst[start+headerSize:]
	little.PutUint64(header, uint64(len(body)))
	little.PutUint64(header[8:], xxhash.Sum64(body))
	little.PutUint64(header[16:], l.headerSum(header, l.size+int64(start)))
	return dst, nil
}

func (l *logFile) append(r record) error {
	data, err := l.encode(nil, r)
	if err != nil {
		return err
	}
	return l.write(data)
}

func (l *logFile) write(data []byte) error {
	if _, err := l.file.WriteAt(data, l.size); err != nil {
		return err
	}
	l.size += int64(len(data))
	return l.file.Sync()
}

// create starts a log under another name than logName.
func (l *logFile) create(name string, first record) error {
	start := append([]byte(logMagic), make([]byte, saltSize)...)
	rand.Read(start[len(logMagic):])
	l.salt = little.Uint64(start[len(logMagic):])
	data, err := l.encode(start, first)
	if err != nil {
		return err
	}
	file, err := l.dir.Create(name)
	if err != nil {
		return err
	}
	l.file, l.base = file, int64(len(data))
	return l.write(data)
}

func (l *logFile) close() error {
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
