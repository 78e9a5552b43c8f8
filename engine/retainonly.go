package engine

// RetainOnly is Publish without the routing, for a retained message above QoS 0
// that has been routed before. A cluster commits the two apart, so a crash can
// keep either alone. The loop's next Ticket covers it.
func (l *Loop) RetainOnly(from *Publisher, m *Message) Status {
	from.sign(m)
	plain := *m
	plain.Notify = No // or the lack of matches would make it a notice
	if status := l.admit(from, &plain, nil); status != Routed {
		return status
	}
	l.retain(from.ClientID, m, true)
	return Routed
}
