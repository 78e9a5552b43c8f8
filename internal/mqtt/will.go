package mqtt

import (
	"bytes"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

type will struct {
	packet.Publish
	delay uint32 // seconds
	// claimed is set if the cluster has it with the claim to the client ID, and not in the session's record.
	claimed bool
	// rights are those of the connection that left it, and are asked again when it is due.
	rights *access.Rights
}

// checkWill refuses at CONNECT a will, or nil, that could never be published.
func (s *Server) checkWill(w *packet.Publish, rights *access.Rights) *packet.Error {
	if w == nil {
		return nil
	}
	err := packet.CheckTopic(w.Topic, s.options.MaxTopicDepth)
	if err != nil {
		err.Reason = packet.TopicNameInvalid
	} else {
		_, allowed := rights.Publish(w.Topic)
		_, err = checkPublish(w, allowed)
	}
	if err != nil {
		return packet.Errorf(err.Reason, "will: %s", err.Cause)
	}
	return nil
}

func newWill(connect *packet.Connect, rights *access.Rights) *will {
	if connect.Will == nil {
		return nil
	}
	w := &will{Publish: *connect.Will, delay: connect.WillDelay, rights: rights}
	w.detach()
	return w
}

// detach stops the will from borrowing the buffer that it was decoded from.
func (w *will) detach() {
	w.Topic, w.Properties, w.Payload = bytes.Clone(w.Topic), bytes.Clone(w.Properties), bytes.Clone(w.Payload)
}

func (w *will) cost() int {
	if w == nil {
		return 0
	}
	return 256 + len(w.Topic) + len(w.Properties) + len(w.Payload)
}

func (s *session) setWill(w *will) {
	s.hub.engine.ChargeState(w.cost() - s.will.cost())
	s.will = w
}

func (s *session) publishWill() {
	s.announce(&s.will.Publish, s.will.rights)
	s.setWill(nil)
}
