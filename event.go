package cupo

import (
	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/store"
)

// An Event is something that a limiter did. See [WithHook].
type Event struct {
	Kind  EventKind
	Limit string
	// Caller's String is a [KeyID], an address, or "global".
	Caller store.Caller
	Err    error
}

// An EventKind says what happened, and which of an Event's fields are set.
type EventKind uint8

// The first three kinds are one Limit's outcome for one request of a Caller. A
// limit that had room for a request that another refused has no outcome.
const (
	Admitted        = EventKind(engine.Admitted)
	Refused         = EventKind(engine.Refused)
	ShadowRefused   = EventKind(engine.ShadowRefused)   // a shadow limit would have refused
	Blocked         = EventKind(engine.Blocked)         // a request of a blocked Caller
	Alerted         = EventKind(engine.Alerted)         // Caller has reached a part of Limit that its AlertAt lists
	StoreFailed     = EventKind(engine.StoreFailed)     // with Err
	Reloaded        = EventKind(engine.Reloaded)        // with Err, the old policy stays
	OverrideChanged = EventKind(engine.OverrideChanged) // of Caller, by this limiter
	UsageReset      = EventKind(engine.UsageReset)      // of Caller, by this limiter
)

// String returns a word fit for a metric's label, such as "shadow_refused".
func (k EventKind) String() string { return engine.EventKind(k).String() }

// WithHook has hook told of every event, for metrics and logs. It is called
// from many goroutines and in the request's way, so it must be quick.
func WithHook(hook func(Event)) Option {
	return func(s *settings) error {
		s.Hook = func(e engine.Event) { hook(Event{EventKind(e.Kind), e.Limit, e.Caller, e.Err}) }
		return nil
	}
}
