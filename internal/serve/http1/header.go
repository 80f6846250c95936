// Package http1 reads and writes HTTP/1 messages. fasthttp parses the ordinary
// heads, at a fraction of net/http's cost. A head is ordinary only if net/http
// would surely read it the same way; net/http parses any other.
package http1

import (
	"iter"
	"net/http"
	"slices"
	"strings"
)

// A Header is a head's fields in order, by canonical name. The zero value is empty.
type Header struct{ names, values []string }

// Values returns the lines of one name. The result is valid until h changes.
func (h *Header) Values(name string) (lines []string) {
	for i, have := range h.names {
		switch {
		case have != name:
		case lines == nil:
			lines = h.values[i : i+1 : i+1]
		default:
			lines = append(lines, h.values[i])
		}
	}
	return lines
}

// Has reports whether h has a line of this name.
func (h *Header) Has(name string) bool { return slices.Contains(h.names, name) }

// Len returns the number of lines.
func (h *Header) Len() int { return len(h.names) }

// Items yields the items of a header that is a list, such as Connection.
func (h *Header) Items(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range h.Values(name) {
			for item := range strings.SplitSeq(line, ",") {
				if !yield(strings.Trim(item, " \t")) {
					return
				}
			}
		}
	}
}

// Lists reports whether a header that is a list has this item, in any case.
func (h *Header) Lists(name, item string) bool {
	for have := range h.Items(name) {
		if strings.EqualFold(have, item) {
			return true
		}
	}
	return false
}

// All yields each line's name and value.
func (h *Header) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for i, name := range h.names {
			if !yield(name, h.values[i]) {
				return
			}
		}
	}
}

// Add adds a line. As net/http does, it drops an invalid name and turns a
// value's line breaks into spaces, so that no text can pass for another line.
func (h *Header) Add(name, value string) {
	if !isToken(name) {
		return
	}
	if strings.IndexByte(value, '\n') >= 0 || strings.IndexByte(value, '\r') >= 0 {
		value = lineBreaks.Replace(value)
	}
	h.add(name, value)
}

// AddAll adds the lines of fields, and reports whether every name was valid.
func (h *Header) AddAll(fields http.Header) (valid bool) {
	valid = true
	for name, values := range fields {
		valid = valid && isToken(name)
		for _, value := range values {
			h.Add(name, value)
		}
	}
	return valid
}

// CopyTo adds h's lines to fields, with prefix before each name.
func (h *Header) CopyTo(fields http.Header, prefix string) {
	values := slices.Clone(h.values) // one allocation for them all
	for i, name := range h.names {
		if earlier := fields[prefix+name]; earlier != nil {
			fields[prefix+name] = append(earlier, values[i])
		} else {
			fields[prefix+name] = values[i : i+1 : i+1]
		}
	}
}

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

func (h *Header) add(name, value string) {
	h.names, h.values = append(h.names, name), append(h.values, value)
}

// Set is Add in place of the lines of the same name.
func (h *Header) Set(name, value string) {
	h.Delete(name)
	h.Add(name, value)
}

// Delete removes the lines of one name.
func (h *Header) Delete(name string) {
	if h.Has(name) {
		h.DeleteFunc(func(have string) bool { return have == name })
	}
}

// DeleteFunc removes the lines whose names are unwanted.
func (h *Header) DeleteFunc(unwanted func(name string) bool) {
	kept := 0
	for i, name := range h.names {
		if unwanted(name) {
			continue
		}
		if kept < i {
			h.names[kept], h.values[kept] = name, h.values[i]
		}
		kept++
	}
	h.truncate(kept)
}

// Reset empties h, and lets go of its text.
func (h *Header) Reset() { h.truncate(0) }

func (h *Header) truncate(n int) {
	clear(h.names[n:])
	clear(h.values[n:])
	h.names, h.values = h.names[:n], h.values[:n]
}

// Append adds h's lines to a head that is being written.
func (h *Header) Append(head []byte) []byte {
	for i, name := range h.names {
		head = AppendField(head, name, h.values[i])
	}
	return head
}

// AppendField adds one line, which must be valid, to a head that is being written.
func AppendField(head []byte, name, value string) []byte {
	head = append(append(head, name...), ": "...)
	return append(append(head, value...), "\r\n"...)
}

// A byteSet holds the ASCII letters and digits, and some punctuation.
type byteSet [256]bool

var (
	tokenBytes = newByteSet("!#$%&'*+-.^_`|~")
	hostBytes  = newByteSet("-._:[]!$%&'()*+,;=~")
	// pathBytes are those that net/url leaves as they are.
	pathBytes = newByteSet("-._~!$&'()*+,;=:@[]/%")
)

func isToken(text string) bool { return text != "" && tokenBytes.hasAll(text) }

func newByteSet(punctuation string) (set byteSet) {
	for _, c := range "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" + punctuation {
		set[c] = true
	}
	return set
}

func (set *byteSet) hasAll(text string) bool {
	for i := range len(text) {
		if !set[text[i]] {
			return false
		}
	}
	return true
}
