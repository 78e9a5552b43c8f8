package janitor

// A transaction's owner ID says all that is needed to resolve it:
//
//	1 | epoch (31 bits) | serial (24 bits) | home partition (8 bits)
//
// Each message that it acknowledges is in a hold with the queue as its note. It
// has committed if the home partition has the hold MarkSlot, which is written
// with its sends and released after all others.
const (
	transactionBit = 1 << 63
	// Serials is how many numbers an epoch has for transactions that are under way.
	Serials = 1 << 24
	// MarkSlot is the commit mark's. Messages have the slots above it.
	MarkSlot = 0
)

// TransactionOwner makes the owner ID of a transaction.
func TransactionOwner(epoch uint64, serial uint32, home uint8) uint64 {
	return transactionBit | epoch<<32 | uint64(serial)<<8 | uint64(home)
}

func isTransaction(owner uint64) bool { return owner&transactionBit != 0 }

func transactionEpoch(owner uint64) uint64 { return owner &^ transactionBit >> 32 }
