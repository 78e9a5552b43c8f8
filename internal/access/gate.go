// Package access decides who may connect, and what they may do.
//
// A greeting goroutine calls Gate.Login and then Identity.Rights. The Rights go
// to the connection's loop, and follow each Gate.Update by themselves.
package access

import (
	"runtime"
	"sync/atomic"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/config"
)

// A Gate holds the logins and policies in force. It is safe for concurrent use.
type Gate struct {
	rules atomic.Pointer[rules]
	// Administrators hash apart, so that a storm of clients does not lock them out.
	clientHashing, adminHashing *hashQueue
	temporaryExists             func(topic []byte) bool
}

// rules never change.
type rules struct {
	logins   *Logins
	policies *policies // nil if there are none
}

// NewGate returns a gate that lets anyone do anything, until Update.
func NewGate() *Gate {
	g := &Gate{
		clientHashing:   newHashQueue(min(max(runtime.GOMAXPROCS(0)/4, 1), maxHashers)),
		adminHashing:    newHashQueue(1),
		temporaryExists: func([]byte) bool { return false },
	}
	g.rules.Store(&rules{logins: new(Logins)})
	return g
}

// Update puts new rules in force, after which each protocol must reauthorize its clients.
// It panics on objects that did not come from the config package's parsers. Calls must not overlap.
func (g *Gate) Update(logins *Logins, objects config.Objects) {
	old := g.rules.Load().logins
	logins.clients.inherit(old.clients)
	logins.admins.inherit(old.admins)
	g.rules.Store(&rules{logins, compilePolicies(objects)})
}

// SetTemporaries says how any loop can tell that a JMS temporary destination
// exists, which opens it to replies. Call it before the first client comes.
func (g *Gate) SetTemporaries(exists func(topic []byte) bool) { g.temporaryExists = exists }

// PolicyTerms is what engine.Loop.ApplyPolicies takes.
func (g *Gate) PolicyTerms(name string) (engine.Terms, bool) {
	policies := g.rules.Load().policies
	if policies == nil {
		return engine.Terms{}, false
	}
	terms, found := policies.terms[name]
	return terms, found
}
