package engine

import "slices"

// An unkept holds a ticket of the journal back until the keeper, or the catalog, reaches its own.
type unkept struct{ ticket, keeperTicket uint64 }

func holdBack(held []unkept, ticket, keeperTicket uint64) []unkept {
	if n := len(held); n > 0 && held[n-1].ticket == ticket {
		held[n-1].keeperTicket = max(held[n-1].keeperTicket, keeperTicket)
		return held
	}
	return append(held, unkept{ticket, keeperTicket})
}

// letThrough drops what is kept from held, and returns how far ticket may count.
func letThrough(held *[]unkept, kept, ticket uint64) uint64 {
	if *held = slices.DeleteFunc(*held, func(u unkept) bool { return u.keeperTicket <= kept }); len(*held) > 0 {
		return min(ticket, (*held)[0].ticket-1)
	}
	return ticket
}

// heldBack returns how far a ticket that the store has reached counts as committed.
func (l *Loop) heldBack(ticket uint64) uint64 {
	if l.synced = ticket; len(l.unkept) > 0 {
		ticket = letThrough(&l.unkept, l.keeper.Kept(), ticket)
	}
	if len(l.uncatalogued) > 0 {
		ticket = letThrough(&l.uncatalogued, l.catalog.Committed(), ticket)
	}
	return ticket
}

// AwaitCatalog makes the loop's next Ticket cover one of the Catalog too.
func (l *Loop) AwaitCatalog(ticket uint64) {
	if l.epoch != 0 && ticket > l.catalog.Committed() {
		l.uncatalogued = holdBack(l.uncatalogued, l.journal.Ticket(), ticket)
	}
}
