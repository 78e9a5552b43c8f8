package mqtt

// LoseLease aborts the connections that use durable state, and unloads the sessions.
// It comes before the journal's and the engine's, which let their tickets pass.
func (h *Hub) LoseLease() {
	for _, session := range h.sessions {
		if c := session.conn; c != nil && c.awaited > h.loop.Committed() {
			c.expel(errLeaseLost)
		}
	}
}
