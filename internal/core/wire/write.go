package wire

import (
	"net/textproto"
	"strconv"
)

// A Standing is where a caller stands under one limit. Times are in seconds.
type Standing struct {
	Name             string
	Limit, Remaining int64
	Reset, ResetAt   int64
	// Window is zero for a limit on requests in flight.
	Window int64
}

// A View is what one response may tell its caller.
type View struct {
	Standings []Standing
	// Binding is the index of the standing that unnamed placeholders mean.
	Binding int
	// RetryAfter is zero unless the response is a refusal.
	RetryAfter int64
}

func (v *View) find(name string) *Standing {
	if name == "" && v.Binding < len(v.Standings) {
		return &v.Standings[v.Binding]
	}
	for i := range v.Standings {
		if s := &v.Standings[i]; name == s.Name {
			return s
		}
	}
	return nil
}

// Append fills in the template. Where v has nothing for a placeholder it writes
// 0, which keeps a JSON body valid, and complete is false.
func (t Template) Append(dst []byte, v *View) (_ []byte, complete bool) {
	complete = true
	for i := range t {
		part := &t[i]
		dst = append(dst, part.Text...)
		if part.Field == 0 {
			continue
		}
		switch s := v.find(part.Limit); {
		case s == nil, part.Field == FieldRetryAfter && v.RetryAfter == 0:
			dst, complete = append(dst, '0'), false
		case part.Field == FieldName:
			dst = append(dst, s.Name...)
		default:
			dst = strconv.AppendInt(dst, s.number(part.Field, v), 10)
		}
	}
	return dst, complete
}

func (s *Standing) number(f Field, v *View) int64 {
	switch f {
	case FieldLimit:
		return s.Limit
	case FieldRemaining:
		return s.Remaining
	case FieldReset:
		return s.Reset
	case FieldResetAt:
		return s.ResetAt
	case FieldWindow:
		return s.Window
	default:
		return v.RetryAfter
	}
}

// A Header is one response header and the way to write its value.
type Header struct {
	// Name is in canonical form.
	Name string
	// Template is nil for the lists of the "ietf" preset.
	Template Template
	// Append writes the value. Unless it is complete, the header is left out.
	Append func(dst []byte, v *View) (_ []byte, complete bool)
	// number is the template's only part, if that is a number.
	number Part
}

// Number returns the header's value, if that is only a number.
func (h *Header) Number(v *View) (n int64, ok bool) {
	if h.number.Field == 0 {
		return 0, false
	}
	s := v.find(h.number.Limit)
	if s == nil {
		return 0, false
	}
	return s.number(h.number.Field, v), true
}

// Templated returns the header whose value is t.
func Templated(name string, t Template) Header {
	h := Header{Name: textproto.CanonicalMIMEHeaderKey(name), Template: t, Append: t.Append}
	if len(t) == 1 && t[0].Text == "" && t[0].Field < FieldName {
		h.number = t[0]
	}
	return h
}

// Preset returns the headers of "ietf", "ietf-06" or "x-ratelimit".
func Preset(name string) []Header {
	trio := func(prefix string, reset Field) []Header {
		return []Header{
			Templated(prefix+"Limit", Template{{Field: FieldLimit}}),
			Templated(prefix+"Remaining", Template{{Field: FieldRemaining}}),
			Templated(prefix+"Reset", Template{{Field: reset}}),
		}
	}
	switch name {
	case "ietf":
		return []Header{{Name: "Ratelimit", Append: list(appendState)}, {Name: "Ratelimit-Policy", Append: list(appendPolicy)}}
	case "ietf-06":
		return trio("RateLimit-", FieldReset)
	case "x-ratelimit":
		return trio("X-RateLimit-", FieldResetAt)
	default:
		return nil
	}
}

// list writes an RFC 9651 list with a member for each standing.
// A limit's name has no character that would need an escape.
func list(parameters func([]byte, *Standing) []byte) func([]byte, *View) ([]byte, bool) {
	return func(dst []byte, v *View) ([]byte, bool) {
		for i := range v.Standings {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			dst = append(append(append(dst, '"'), v.Standings[i].Name...), '"')
			dst = parameters(dst, &v.Standings[i])
		}
		return dst, len(v.Standings) > 0
	}
}

// appendState says each number twice: drafts 8 to 11 call them r and t, and
// draft 12 a and w. A reader takes parameters that it does not know as comments.
func appendState(dst []byte, s *Standing) []byte {
	if s.Window == 0 {
		return appendParameter(appendParameter(dst, ";r=", s.Remaining), ";a=", s.Remaining)
	}
	dst = appendParameter(appendParameter(dst, ";r=", s.Remaining), ";t=", s.Reset)
	return appendParameter(appendParameter(dst, ";a=", s.Remaining), ";w=", s.Reset)
}

func appendPolicy(dst []byte, s *Standing) []byte {
	dst = appendParameter(dst, ";q=", s.Limit)
	if s.Window == 0 {
		return append(dst, `;qu="concurrent-requests"`...)
	}
	return appendParameter(dst, ";w=", s.Window)
}

func appendParameter(dst []byte, key string, n int64) []byte {
	const largest = 999_999_999_999_999 // of RFC 9651's integers
	return strconv.AppendInt(append(dst, key...), min(n, largest), 10)
}
