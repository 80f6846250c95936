package pacer

import "time"

// company is what a gauge knows of others who spend its quota.
type company struct {
	// What remained when the window was first read, and the gauge's landed then.
	firstRemaining, firstLanded int64
	// foreign is how much others are sure to have spent since.
	foreign     int64
	sharedUntil time.Time
}

func (c *company) open(remaining, landed int64) {
	c.firstRemaining, c.firstLanded, c.foreign = remaining, landed, 0
}

// unexplained returns how far remaining has fallen beyond this client's own traffic.
func (g *gauge) unexplained() int64 {
	if g.tokens || !g.known || g.remaining == unlimited {
		return 0
	}
	return g.firstRemaining - g.remaining - (g.landed - g.firstLanded + g.inFlight)
}

// noteForeign takes in what others have spent, and reports whether it is news that there are any.
func (g *gauge) noteForeign(spent int64, now time.Time) bool {
	if spent <= max(g.foreign, 1) { // one could be a counter's rounding
		return false
	}
	g.foreign = spent
	return g.markShared(now)
}

func (g *gauge) markShared(now time.Time) (news bool) {
	news = !now.Before(g.sharedUntil)
	g.sharedUntil = g.horizon().Add(2 * max(g.window, usualWindow))
	return news
}

// horizon returns when the window is thought to end.
func (g *gauge) horizon() time.Time {
	if g.resetsBy.IsZero() {
		return g.openedBy.Add(usualWindow)
	}
	return g.resetsBy
}

// shareHold spreads what the others will leave over the rest of the window, and
// stops short of the last requests, for which it would be racing them.
func (g *gauge) shareHold(need int64, now time.Time) hold {
	end := g.horizon()
	if !now.Before(g.sharedUntil) || !now.Before(end) || g.remaining == unlimited {
		return hold{}
	}
	span, left, free := end.Sub(g.openedBy), end.Sub(g.readAt), float64(g.remaining-g.inFlight-need)
	if left > 5*usualWindow && g.remaining > g.limit/2 {
		return hold{} // spreading half of a day's quota is slow enough
	}
	// The first moments of a window say little about its pace.
	rate := float64(g.foreign) / max(g.readAt.Sub(g.openedBy), span/4).Seconds()
	spare := max(free-rate*left.Seconds(), 1) / float64(need)
	next := g.departedAt.Add(min(time.Duration(float64(left)/spare), span/4))
	if free < 1+3*rate*max(next.Sub(g.readAt), now.Sub(g.readAt)).Seconds() && g.foreign > 0 {
		next = end
	}
	if next = earliest(next, end); next.After(now) {
		return hold{until: next}
	}
	return hold{}
}
