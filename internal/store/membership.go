package store

import (
	"bytes"

	"go.etcd.io/raft/v3/confchange"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

// membership is never changed in place.
type membership struct {
	state   *raftpb.ConfState
	context []byte
}

// change does what RawNode.ApplyConfChange will, so that a replay needs no RawNode.
func (m membership) change(kind frameKind, data []byte) (membership, bool) {
	var decoded interface {
		proto.Message
		raftpb.ConfChangeI
	} = new(raftpb.ConfChangeV2)
	if kind == frameChange {
		decoded = new(raftpb.ConfChange)
	}
	if proto.Unmarshal(data, decoded) != nil {
		return m, false
	}
	cc := decoded.AsV2()
	if _, known := raftpb.ConfChangeTransition_name[int32(cc.GetTransition())]; !known {
		return m, false
	}
	changer := confchange.Changer{Tracker: tracker.MakeProgressTracker(1, 0)}
	config, progress, err := confchange.Restore(changer, m.state)
	if err != nil {
		return m, false
	}
	changer.Tracker.Config, changer.Tracker.Progress = config, progress
	if cc.LeaveJoint() {
		config, progress, err = changer.LeaveJoint()
	} else if autoLeave, joint := cc.EnterJoint(); joint {
		config, progress, err = changer.EnterJoint(autoLeave, cc.GetChanges()...)
	} else {
		config, progress, err = changer.Simple(cc.GetChanges()...)
	}
	if err != nil {
		return m, false
	}
	changer.Tracker.Config, changer.Tracker.Progress = config, progress
	if m.state = changer.Tracker.ConfState(); len(cc.GetContext()) > 0 {
		m.context = bytes.Clone(cc.GetContext())
	}
	return m, true
}
