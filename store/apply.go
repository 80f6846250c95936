package store

import "github.com/cupo/cupo/internal/core/meter"

// Apply decides a request at now. states[i] is the counter of charges[i]: Apply
// fills in each charge's Reading and updates its state, which comes back zero
// if there is nothing to keep.
func Apply(limits []Limit, charges []Charge, states []State, now int64) {
	if len(charges) > 0 {
		apply(limits, charges, states, now, true)
	}
}

// apply checks the first charge, hears from the others, and only then charges it.
// So each meter stays open on the stack, however many there are. admitted says that
// no charge has refused the request: on the way in, no earlier one.
func apply(limits []Limit, charges []Charge, states []State, now int64, admitted bool) bool {
	c, state := &charges[0], states[0]
	if c.Mode == Clear {
		state = State{}
	}
	rule := &limits[c.Limit].Rule
	if c.Start != 0 {
		state = rule.Begin(state, c.Start, now)
	}
	var m meter.Meter
	m.Open(rule, state, now, c.Quota, c.Burst)
	c.Refused = c.Mode <= Shadow && m.Used()+c.Cost > m.Size()
	admitted = admitted && (!c.Refused || c.Mode == Shadow)

	if len(charges) > 1 {
		admitted = apply(limits, charges[1:], states[1:], now, admitted)
	}

	c.Charged = c.Mode <= Shadow && (c.CountRefused || admitted && !c.Refused)
	switch {
	case c.Charged:
		c.Ticket = m.Charge(c.Cost)
	case c.Mode == Adjust && c.Delta > 0:
		m.Charge(c.Delta)
	case c.Mode == Adjust && c.Delta < 0:
		m.Refund(-c.Delta, c.Ticket)
	}
	c.Size, c.Used, c.Reset, c.RetryAt = m.Size(), m.Used(), m.Reset(), 0
	if c.Used+c.Cost > c.Size {
		c.RetryAt = m.RetryAt(c.Cost)
	}
	states[0] = m.State()
	return admitted
}
