package accesslog

import (
	"strconv"
	"strings"

	"github.com/cupo/cupo/internal/core/caller"
)

// A layout reads positional text. It is written as a line is, with {meaning} in
// place of each value, and {} for one that is of no use. A value ends at the
// text that follows it, and is one word unless it is in quotes or brackets.
// {...} is any text, a line may stop at {?}, and it may go on past the layout's end.
// A {...} at the start has no quote in it, or it could reach into what a client wrote.
type layout struct {
	dialect *dialect
	lead    string
	slots   []slot
}

// A slot is a value and the text after it.
type slot struct {
	source                              *source // or nil
	then                                string
	quoted, bracketed, spaces, optional bool
	leads                               bool
}

func newLayout(text string, d *dialect, e *Entry) *layout {
	pieces := strings.Split(strings.ReplaceAll(text, "{?}", "?"), "{")
	l, optional := &layout{dialect: d, lead: pieces[0]}, false
	for i, piece := range pieces[1:] {
		word, then, _ := strings.Cut(piece, "}")
		s := slot{then: strings.Replace(then, "?", "", 1), quoted: strings.HasSuffix(pieces[i], `"`), spaces: word == "..."}
		s.bracketed, s.leads = strings.HasSuffix(pieces[i], "["), i == 0 && l.lead == ""
		optional = optional || strings.Contains(then, "?")
		if s.optional = optional; d != nil {
			s.source = d.add(Mapping{Meaning: word}, e)
		}
		l.slots = append(l.slots, s)
	}
	return l
}

// match reports whether line has the layout, and returns what is left of it. A prefix needs no record.
func (l *layout) match(line string, r *record) (rest string, ok bool) {
	if rest, ok = strings.CutPrefix(line, l.lead); !ok {
		return "", false
	}
	for i := range l.slots {
		s := &l.slots[i]
		value, after, whole := s.cut(rest)
		if s.source != nil && (whole || s.optional && value != "") {
			if !fits(s.source.field, value) {
				return "", false
			}
			r.set(s.source, value)
		}
		if rest = after; !whole {
			return "", s.optional
		}
	}
	return rest, true
}

// cut reads the slot's value. It is whole if the right text follows.
func (s *slot) cut(text string) (value, rest string, whole bool) {
	if s.quoted {
		value, rest, closed := cutQuoted(text)
		rest, whole = strings.CutPrefix(rest, s.then[1:])
		return value, rest, closed && whole
	}
	if value, rest, whole = strings.Cut(text, s.then); s.bracketed {
		// What comes before may hold brackets too, as a user's name can.
		return value[strings.LastIndexByte(value, '[')+1:], rest, whole
	}
	if s.spaces {
		return value, rest, whole && (!s.leads || !strings.Contains(value, `"`))
	}
	return value, rest, whole && (s.then == " " || !strings.Contains(value, " "))
}

// fits tells apart layouts that have the same punctuation.
func fits(f field, value string) bool {
	switch f {
	case hostField:
		if name, port, _ := strings.Cut(value, ":"); isLabels(name) && isLabels(port) {
			return true
		}
		_, ok := caller.ParseAddr(value)
		return ok
	case clientField:
		if value != "" && value[0] >= '0' && value[0] <= '9' && !strings.Contains(value, "-") { // most addresses, and no date
			return true
		}
		_, ok := caller.ParseAddr(value)
		return ok || isHostName(value) || value == unixPeer
	case statusField:
		return len(value) <= 3
	default:
		return true
	}
}

// cutQuoted reads up to a closing quote. It undoes the escapes of nginx (\x22)
// and of Apache (\", \t and \xhh).
func cutQuoted(text string) (value, rest string, closed bool) {
	if value, rest, closed = strings.Cut(text, `"`); closed && !strings.Contains(value, `\`) {
		return value, rest, true
	}
	var plain []byte
	for text != "" && text[0] != '"' {
		char, tail := text[0], text[1:]
		if char == '\\' {
			if r, wide, after, err := strconv.UnquoteChar(text, '"'); err == nil && !wide {
				char, tail = byte(r), after
			}
		}
		plain, text = append(plain, char), tail
	}
	if text == "" {
		return "", "", false
	}
	return string(plain), text[1:], true
}
