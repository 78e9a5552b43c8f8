package wire

// LocalTransactions is the capability of a coordinator without XA.
const LocalTransactions = "amqp:local-transactions"

// A Coordinator is the target of a link that controls transactions.
type Coordinator struct {
	Capabilities Symbols
}

// Decode fills c from a value.
func (c *Coordinator) Decode(v Value) *Error {
	var r reader
	r.openValue(v, KindCoordinator)
	c.Capabilities = r.symbols("capabilities")
	return r.finish()
}

// Append appends c as a value.
func (c *Coordinator) Append(dst []byte) []byte {
	dst, l := beginComposite(dst, KindCoordinator)
	return l.end(l.add(AppendValue(dst, c.Capabilities)))
}

// A Declare starts a transaction. It is the amqp-value of a message.
type Declare struct {
	GlobalID Value // of a distributed transaction
}

// Decode fills d from a value.
func (d *Declare) Decode(v Value) *Error {
	var r reader
	r.openValue(v, KindDeclare)
	d.GlobalID = r.checked("global-id")
	return r.finish()
}

// Append appends d as a value.
func (d *Declare) Append(dst []byte) []byte {
	dst, l := beginComposite(dst, KindDeclare)
	return l.end(l.add(AppendValue(dst, d.GlobalID)))
}

// A Discharge ends a transaction. It is the amqp-value of a message.
type Discharge struct {
	TxnID []byte
	Fail  bool // roll back
}

// Decode fills d from a value.
func (d *Discharge) Decode(v Value) *Error {
	var r reader
	r.openValue(v, KindDischarge)
	d.TxnID = r.present(r.id("txn-id"), "txn-id")
	d.Fail = r.flag("fail")
	return r.finish()
}

// Append appends d as a value.
func (d *Discharge) Append(dst []byte) []byte {
	dst, l := beginComposite(dst, KindDischarge)
	dst = l.add(AppendBinary(dst, d.TxnID))
	return l.end(l.add(AppendBool(dst, d.Fail)))
}
