package shard

import "sync"

// slotPlaces says in which partition each of an owner's slots lies.
type slotPlaces map[uint32]uint8

// spareOwners is how many empty slotPlaces a journal keeps.
const spareOwners = 1024

// ownPlaces are those of the owners that only this journal uses.
type ownPlaces struct {
	owners map[uint64]slotPlaces // nil for one that waits in sharedPlaces
	spare  []slotPlaces
}

// sharedPlaces are those of the owners from NewID, and of the others from
// Store.Holds until a journal first uses them.
type sharedPlaces struct {
	mu     sync.Mutex
	owners map[uint64]slotPlaces
	news   map[*Journal][]uint64 // owners that came or went
}

func sharedOwner(owner uint64) bool { return uint8(owner) == anyLoop }

func (sp *sharedPlaces) add(j *Journal) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if sp.news == nil {
		sp.news = make(map[*Journal][]uint64)
	}
	sp.news[j] = nil
	for owner := range sp.owners {
		if !sharedOwner(owner) {
			j.places.owners[owner] = nil
		}
	}
}

// announce needs mu.
func (sp *sharedPlaces) announce(owner uint64, except *Journal) {
	for j, news := range sp.news {
		if j != except && !sharedOwner(owner) {
			sp.news[j] = append(news, owner)
			j.taught.Store(true)
		}
	}
}

// teach replaces what is known of the owners.
func (sp *sharedPlaces) teach(owners []uint64, holds []Hold) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	for _, owner := range owners {
		delete(sp.owners, owner)
		sp.announce(owner, nil)
	}
	for _, h := range holds {
		if sp.owners[h.Owner] == nil {
			sp.owners[h.Owner] = make(slotPlaces)
		}
		sp.owners[h.Owner][h.Slot] = h.Partition
	}
}

// learn takes the news of sharedPlaces.
func (j *Journal) learn() {
	if !j.taught.Load() {
		return
	}
	sp := &j.store.places
	sp.mu.Lock()
	defer sp.mu.Unlock()
	j.taught.Store(false)
	for _, owner := range sp.news[j] {
		if delete(j.places.owners, owner); sp.owners[owner] != nil {
			j.places.owners[owner] = nil
		}
	}
	sp.news[j] = nil
}

// lockPlaces returns the table that has an owner, and its slots or nil. unlockPlaces must follow.
func (j *Journal) lockPlaces(owner uint64) (map[uint64]slotPlaces, slotPlaces) {
	sp, own := &j.store.places, j.places.owners
	if sharedOwner(owner) {
		sp.mu.Lock()
		return sp.owners, sp.owners[owner]
	}
	j.learn()
	slots, known := own[owner]
	if known && slots == nil {
		sp.mu.Lock()
		defer sp.mu.Unlock()
		if delete(own, owner); sp.owners[owner] != nil {
			slots, own[owner] = sp.owners[owner], sp.owners[owner]
			delete(sp.owners, owner)
			sp.announce(owner, j)
		}
	}
	return own, slots
}

func (j *Journal) unlockPlaces(owner uint64) {
	if sharedOwner(owner) {
		j.store.places.mu.Unlock()
	}
}

// placeOf gives the owner's home for a slot that is not known.
func (j *Journal) placeOf(owner uint64, slot uint32) uint8 {
	_, slots := j.lockPlaces(owner)
	defer j.unlockPlaces(owner)
	if partition, known := slots[slot]; known {
		return partition
	}
	return j.store.homeOf(owner)
}

func (j *Journal) place(owner uint64, slot uint32, partition uint8) (old uint8, known bool) {
	table, slots := j.lockPlaces(owner)
	defer j.unlockPlaces(owner)
	if slots == nil {
		if slots = pop(&j.places.spare); slots == nil {
			slots = make(slotPlaces)
		}
		table[owner] = slots
	}
	old, known = slots[slot]
	slots[slot] = partition
	return old, known
}

// unplace is placeOf for a slot that ends.
func (j *Journal) unplace(owner uint64, slot uint32) uint8 {
	table, slots := j.lockPlaces(owner)
	defer j.unlockPlaces(owner)
	partition, known := slots[slot]
	if !known {
		return j.store.homeOf(owner)
	}
	if delete(slots, slot); len(slots) == 0 {
		if delete(table, owner); len(j.places.spare) < spareOwners {
			j.places.spare = append(j.places.spare, slots)
		}
	}
	return partition
}

// Forget frees what the journal knows of an owner whose holds it will not release.
func (j *Journal) Forget(owner uint64) {
	table, _ := j.lockPlaces(owner)
	defer j.unlockPlaces(owner)
	delete(table, owner)
}
