package engine

import (
	"strconv"

	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/core/wire"
)

// A Reply is what the engine adds to a response or, on a refusal, all of it.
type Reply struct {
	// Status is zero unless the request is refused.
	Status int
	// Fields replace the response's own of the same names. The slice belongs to the Exchange.
	Fields []Field
	Body   string
}

// A Field is a header line. Its name is in canonical form.
type Field struct{ Name, Value string }

// Render returns the reply. header is what the response holds so far, or nil.
func (x *Exchange) Render(header rules.Header) Reply {
	x.fields = x.fields[:0]
	if x.failure != nil {
		x.fields = append(x.fields, x.failure.Fields...)
		x.addCORS(header)
		return Reply{x.failure.Status, x.fields, x.failure.Body}
	}

	x.look()
	if len(x.view.Standings) > 0 {
		x.addHeaders()
	}
	if !x.refused {
		x.addCORS(header)
		return Reply{Fields: x.fields}
	}
	x.addRefusalHeaders()
	x.addCORS(header)
	x.text = x.appendRefusal(x.text[:0])
	return Reply{x.contract.Refusal.Status, x.fields, string(x.text)}
}

// A headerValue is a header's value in the exchange's previous reply. A quota, a window's
// end or a list of policies is mostly the same in the next, and is then not allocated again.
type headerValue struct {
	text string
	// number is what text spells, unless isNumber is false.
	number   int64
	isNumber bool
}

func (x *Exchange) addHeaders() {
	headers := x.contract.Headers
	if len(x.values) < len(headers) {
		x.values = make([]headerValue, len(headers))
	}
	for i := range headers {
		h, last := &headers[i], &x.values[i]
		if n, ok := h.Number(&x.view); !ok {
			if !x.write(h) {
				continue
			}
			if string(x.text) != last.text {
				last.text, last.isNumber = string(x.text), false
			}
		} else if n != last.number || !last.isNumber {
			last.text, last.number, last.isNumber = strconv.FormatInt(n, 10), n, true
		}
		x.add(h.Name, last.text)
	}
}

func (x *Exchange) addRefusalHeaders() {
	refusal := &x.contract.Refusal
	if refusal.RetryAfter {
		x.add("Retry-After", strconv.FormatInt(x.view.RetryAfter, 10))
	}
	if x.meter != nil && x.discouragesRetry() {
		x.add("X-Should-Retry", "false")
	}
	for i := range refusal.Headers {
		if h := &refusal.Headers[i]; x.write(h) {
			x.add(h.Name, string(x.text))
		}
	}
	x.add("Content-Type", refusal.ContentType)
}

// write puts a header's value in x.text, and reports whether it has one.
func (x *Exchange) write(h *wire.Header) (complete bool) {
	x.text, complete = h.Append(x.text[:0], &x.view)
	return complete
}

func (x *Exchange) add(name, value string) { x.fields = append(x.fields, Field{name, value}) }

// look works out what the caller may see.
func (x *Exchange) look() {
	v := &x.view
	_, binding := x.Binding()
	v.Standings, v.RetryAfter = v.Standings[:0], 0
	for i := range x.charges {
		c := &x.charges[i]
		if !x.shows(c) {
			continue
		}
		if c == binding {
			v.Binding = len(v.Standings)
		}
		l, s := x.limitOf(c), extend(&v.Standings)
		s.Name, s.Limit, s.Remaining = l.Name, c.Quota, c.Remaining()
		s.Reset, s.ResetAt, s.Window = meter.CeilSeconds(c.Reset-x.now), meter.CeilSeconds(c.Reset), meter.CeilSeconds(l.WindowAt(c.Start, x.now))
	}
	if x.refused {
		v.RetryAfter = max(meter.CeilSeconds(binding.RetryAt-x.now), 1)
	}
}
