package rawamqp

import codec "github.com/rotamq/rota/internal/amqp/wire"

// Coordinator attaches a link for transactions.
func (c *Client) Coordinator() uint32 {
	c.t.Helper()
	return c.Link(codec.Attach{Coordinator: new(codec.Coordinator)})
}

// Command posts an encoded declare or discharge.
func (c *Client) Command(coordinator uint32, value []byte) {
	c.t.Helper()
	c.Post(codec.Transfer{Handle: coordinator}, codec.AppendSection(nil, codec.KindValue, value))
}

// Declare begins a transaction.
func (c *Client) Declare(coordinator uint32) (txn []byte) {
	c.t.Helper()
	c.Command(coordinator, new(codec.Declare).Append(nil))
	d := c.AwaitState()
	if d.State.Kind != codec.KindDeclared || !d.Settled {
		c.t.Fatalf("a declare got %+v", d)
	}
	return d.State.DeclaredID
}

// Discharge commits, or with fail rolls back, and returns why that was refused.
func (c *Client) Discharge(coordinator uint32, txn []byte, fail bool) *codec.Error {
	c.t.Helper()
	c.Command(coordinator, (&codec.Discharge{TxnID: txn, Fail: fail}).Append(nil))
	return c.AwaitOutcome()
}
