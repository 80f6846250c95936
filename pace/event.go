package pace

import (
	"net/http"
	"strconv"
	"time"

	"github.com/cupo/cupo/internal/pacer"
)

// An Event is something that a client's operator may want to know.
type Event struct {
	Kind EventKind
	// Request must not be changed. Its URL and header may hold a key.
	Request *http.Request
	// Until is when a wait or a refusal's pause ends, or zero if that is not known.
	Until time.Time
	// Quota, Limit and Remaining describe the quota of a Low or Shared event.
	// Quota is empty if it has no name, and Limit is zero if it is not known.
	Quota            string
	Limit, Remaining int64
}

// An EventKind says what happened.
type EventKind uint8

const (
	// Waiting says that a request is being held. It comes again if the wait grows.
	Waiting = EventKind(pacer.Waiting)
	// Refused says that the rate limit refused a request.
	Refused = EventKind(pacer.Refused)
	// Low says that less than a tenth of a quota remains. It comes once a window.
	Low = EventKind(pacer.Low)
	// Shared says that someone else seems to be spending a quota.
	Shared = EventKind(pacer.Shared)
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

func adapt(hook func(Event)) func(pacer.Event) {
	if hook == nil {
		return nil
	}
	return func(e pacer.Event) {
		hook(Event{Kind: EventKind(e.Kind), Request: e.Request, Until: e.Until, Quota: e.Quota, Limit: e.Limit, Remaining: e.Remaining})
	}
}
