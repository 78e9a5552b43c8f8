package mqtt

import "github.com/rotamq/rota/internal/mqtt/packet"

// aliasedTopicMax is the longest topic that Rota gives an alias.
const aliasedTopicMax = 256

// aliases are one connection's topic aliases.
type aliases struct {
	inbound map[uint16][]byte
	// The first topics sent keep their aliases: replacing one would cost a
	// client with many topics more than it saves.
	outbound map[string]uint16
	bytes    int // charged to the memory budget
}

func (a *aliases) cost() int {
	if a == nil {
		return 0
	}
	return a.bytes
}

func (c *conn) useAliases() *aliases {
	if c.aliases == nil {
		c.aliases = &aliases{inbound: make(map[uint16][]byte), outbound: make(map[string]uint16)}
	}
	return c.aliases
}

func (c *conn) chargeAlias(size int) {
	c.aliases.bytes += size
	c.hub.engine.ChargeState(size)
}

// resolveTopic checks p's topic, or fills it in from its alias.
func (c *conn) resolveTopic(p *packet.Publish) *packet.Error {
	limits := &c.hub.options
	switch {
	case p.Alias == 0:
		return packet.CheckTopic(p.Topic, limits.MaxTopicDepth)
	case int(p.Alias) > limits.MaxTopicAliases:
		return packet.Errorf(packet.TopicAliasInvalid, "Topic Alias %d is past the maximum of %d", p.Alias, limits.MaxTopicAliases)
	}
	known := c.useAliases().inbound[p.Alias]
	if len(p.Topic) == 0 {
		if p.Topic = known; known == nil {
			return packet.Errorf(packet.ProtocolError, "Topic Alias %d has not been given a topic", p.Alias)
		}
		return nil
	}
	if err := packet.CheckTopic(p.Topic, limits.MaxTopicDepth); err != nil {
		return err
	}
	topic := append(known[:0], p.Topic...)
	c.aliases.inbound[p.Alias] = topic
	if grown := cap(topic) - cap(known); grown > 0 {
		c.chargeAlias(grown)
	}
	return nil
}

// applyAlias shortens p, which is known to fit the client as it is.
func (c *conn) applyAlias(p *packet.Publish) {
	const propertyBytes = 5 // the property, and two lengths that may grow
	if p.Size(packet.V5)+propertyBytes > int(c.peer.MaxPacketSize) {
		return
	}
	outbound := c.useAliases().outbound
	if p.Alias = outbound[string(p.Topic)]; p.Alias != 0 {
		p.Topic = nil
	} else if len(outbound) < int(c.aliasesMax) && len(p.Topic) <= aliasedTopicMax {
		p.Alias = uint16(len(outbound) + 1)
		outbound[string(p.Topic)] = p.Alias
		c.chargeAlias(len(p.Topic))
	}
}
