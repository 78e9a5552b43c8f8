package rawamqp

import codec "github.com/rotamq/rota/internal/amqp/wire"

// Attach picks the handle, and returns the broker's attach or why it refused.
func (c *Client) Attach(a codec.Attach) (codec.Attach, *codec.Error) {
	c.t.Helper()
	if a.Handle = c.nextHandle; a.Role == codec.Sender {
		a.InitialDeliveryCount = codec.Some[uint32](0)
	}
	c.nextHandle++
	c.Put(&a)
	c.Must(a.Decode(c.Await(codec.KindAttach)))
	if a.Role == codec.Sender && a.Source != nil || a.Role == codec.Receiver && (a.Target != nil || a.Coordinator != nil) {
		return a, nil
	}
	err := c.AwaitDetach()
	c.Put(&codec.Detach{Handle: a.Handle, Closed: true})
	return a, err
}

// Link is Attach, and requires success.
func (c *Client) Link(a codec.Attach) (handle uint32) {
	c.t.Helper()
	a, err := c.Attach(a)
	c.Must(err)
	return a.Handle
}

// Refuses is Attach, and requires a refusal.
func (c *Client) Refuses(a codec.Attach, condition codec.Condition, cause string) {
	c.t.Helper()
	_, err := c.Attach(a)
	c.Refused(err, condition, cause)
}

// Detach ends a link, and returns the error in the broker's answer.
func (c *Client) Detach(handle uint32, closed bool) *codec.Error {
	c.t.Helper()
	c.Put(&codec.Detach{Handle: handle, Closed: closed})
	return c.AwaitDetach()
}

// Unsubscribe does as Qpid JMS does.
func (c *Client) Unsubscribe(name string) *codec.Error {
	c.t.Helper()
	a, err := c.Attach(codec.Attach{Name: []byte(name), Role: codec.Receiver})
	if err != nil {
		return err
	}
	return c.Detach(a.Handle, true)
}

func terminus(address string, capabilities []string) codec.Terminus {
	return codec.Terminus{Address: []byte(address), Capabilities: codec.MakeSymbols(capabilities...)}
}

// To makes the attach of a sender.
func To(address string, capabilities ...string) codec.Attach {
	return codec.Attach{Target: &codec.Target{Terminus: terminus(address, capabilities)}}
}

// From makes the attach of a receiver.
func From(name, address string, capabilities ...string) codec.Attach {
	return codec.Attach{Name: []byte(name), Role: codec.Receiver, Source: &codec.Source{Terminus: terminus(address, capabilities)}}
}

// Durably makes a receiver's subscription durable.
func Durably(a codec.Attach) codec.Attach {
	a.Source.Durable, a.Source.ExpiryPolicy, a.Source.DistributionMode = codec.DurableUnsettledState, codec.ExpireNever, []byte("copy")
	return a
}

// Filtered gives a receiver's source a filter.
func Filtered(a codec.Attach, kind codec.Kind, text string) codec.Attach {
	filter, mark := codec.BeginMap(nil)
	a.Source.Filter = mark.End(codec.AppendString(codec.AppendDescriptor(codec.AppendSymbol(filter, "any-name"), kind), text))
	return a
}
