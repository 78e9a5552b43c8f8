package main

import (
	"fmt"
	"sync"
)

// A ledger is what became of each device's messages, which are numbered from 0.
type ledger struct {
	mu       sync.Mutex
	accounts []account
	tally
}

type account struct {
	acknowledged int    // the messages below this number; the next may be under way
	delivered    []bool // by number
}

type tally struct {
	acknowledged int
	missing      int // acknowledged, and not delivered
	duplicates   int
}

func newLedger(devices int) *ledger { return &ledger{accounts: make([]account, devices)} }

func (a *account) has(number int) bool { return number < len(a.delivered) && a.delivered[number] }

// acknowledge records the PUBACK of a device's next message.
func (l *ledger) acknowledge(device int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &l.accounts[device]
	if !a.has(a.acknowledged) {
		l.missing++
	}
	a.acknowledged++
	l.acknowledged++
}

// deliver records a message's arrival, which may precede its PUBACK.
func (l *ledger) deliver(device, number int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if device >= len(l.accounts) || number > l.accounts[device].acknowledged {
		return fmt.Errorf("message %d of device %d was delivered, but never sent", number, device)
	}
	a := &l.accounts[device]
	if a.has(number) {
		l.duplicates++
		return nil
	}
	for len(a.delivered) <= number {
		a.delivered = append(a.delivered, false)
	}
	if a.delivered[number] = true; number < a.acknowledged {
		l.missing--
	}
	return nil
}

func (l *ledger) totals() tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// loss names a message that is missing, or is nil if none is.
func (l *ledger) loss() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for device, a := range l.accounts {
		for number := range a.acknowledged {
			if !a.has(number) {
				return fmt.Errorf("%d of %d acknowledged messages were lost, among them message %d of device %d",
					l.missing, l.acknowledged, number, device)
			}
		}
	}
	return nil
}
