package pace

import (
	"net/http"
	"strconv"
	"time"

	"github.com/cupo/cupo/internal/client/pacer"
)

// An Event is something that a client's operator may want to know.
type Event struct {
	Kind EventKind
	// Request must not be changed. Its URL and header may hold a key.
	Request *http.Request
	// Until is when a wait or a refusal's pause ends. It is zero if that is not known, and for other kinds.
	Until time.Time
	// Quota, Limit and Remaining describe the quota of a Low or Shared event.
	// Quota is empty if it has no name, and Limit is zero if it is not known.
	Quota            string
	Limit, Remaining int64
}

// An EventKind says what happened.
type EventKind uint8

// The kinds of event.
const (
	// Waiting says that a request is being held. It comes again if the wait grows.
	Waiting EventKind = iota + 1
	// Refused says that the rate limit refused a request.
	Refused
	// Low says that less than a tenth of a quota remains. It comes once a window.
	Low
	// Shared says that someone else seems to be spending a quota.
	Shared
)

// String returns the kind's name in lower case.
func (k EventKind) String() string {
	switch k {
	case Waiting:
		return "waiting"
	case Refused:
		return "refused"
	case Low:
		return "low"
	case Shared:
		return "shared"
	default:
		return "EventKind(" + strconv.Itoa(int(k)) + ")"
	}
}

// A reporter is a hook, or nil.
type reporter func(Event)

func (hook reporter) waiting(r *http.Request, until time.Time) {
	if hook != nil {
		hook(Event{Kind: Waiting, Request: r, Until: until})
	}
}

func (hook reporter) verdict(r *http.Request, v *pacer.Verdict) {
	if hook == nil {
		return
	}
	hook.readings(Low, r, v.Low)
	hook.readings(Shared, r, v.Shared)
	if v.Refused {
		hook(Event{Kind: Refused, Request: r, Until: v.Reopens})
	}
}

func (hook reporter) readings(kind EventKind, r *http.Request, readings []pacer.Reading) {
	for _, q := range readings {
		hook(Event{Kind: kind, Request: r, Quota: q.Quota, Limit: q.Limit, Remaining: q.Remaining})
	}
}
