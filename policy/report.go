package policy

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/cupo/cupo/internal/core/caller"
)

// A field is the path to a value, such as limits.minute.quota. The zero field
// is the whole policy.
type field struct {
	path   string
	hidden string // a caller's id that path leaves out, since it may be a raw key
}

var root field

func (f field) child(name string) field {
	switch {
	case f.path == "callers" && !isRef(name):
		return field{f.path + ".<id>", name}
	case !isName(name):
		f.path += "[" + strconv.Quote(name) + "]"
	case f == root:
		f.path = name
	default:
		f.path += "." + name
	}
	return f
}

func (f field) item(i int) field { return field{f.path + "[" + strconv.Itoa(i) + "]", f.hidden} }

// upward yields f and then every field that holds it.
func (f field) upward(yield func(field) bool) {
	for yield(f) && f != root {
		f.path = f.path[:max(0, strings.LastIndexAny(f.path, ".["))]
		if !strings.Contains(f.path, "<id>") {
			f.hidden = ""
		}
	}
}

// A fieldHash stands for a field in a fraction of the memory. Two fields of the
// largest file share one once in ten million readings, which misplaces a fault.
type fieldHash uint64

var fieldSeed = maphash.MakeSeed()

func (f field) hash() fieldHash { return fieldHash(maphash.Comparable(fieldSeed, f)) }

func isRef(id string) bool {
	_, err := caller.ParseRef(id)
	return err == nil
}

// A position is kept small, since a report has two for each value of the file.
type position struct{ line, column int32 }

func positionAt(line, column int) position { return position{int32(line), int32(column)} }

// A place is where a file gives a field.
type place struct{ name, value position }

// A report gathers faults, from the file's reader and then from the checks of
// meaning. For a policy written in Go, its maps are nil.
type report struct {
	file   string
	faults Errors
	places map[fieldHash]place
	// markedLine is the line that was given a startMark, or 0.
	markedLine int32
	// The reader gave up on the unread fields, and on something in or at the
	// damaged ones. Faults that only follow from that are left out.
	unread, damaged map[field]bool
}

// fail reports a fault in a field's value.
func (r *report) fail(at field, format string, args ...any) {
	if place, ok := r.locate(at); ok {
		r.add(at, place.value, fmt.Sprintf(format, args...))
	}
}

// failName reports a field that is at fault whatever its value.
func (r *report) failName(at field, format string, args ...any) {
	if place, ok := r.locate(at); ok {
		r.add(at, place.name, fmt.Sprintf(format, args...))
	}
}

// locate returns the place of a field or, if the file leaves it out, of the
// nearest one that holds it. It fails for a field that could not be read.
func (r *report) locate(at field) (place, bool) {
	for f := range at.upward {
		if r.unread[f] {
			return place{}, false
		}
		if p, ok := r.places[f.hash()]; ok {
			if f != at {
				p.value = p.name
			}
			return p, true
		}
	}
	return place{}, true
}

func (r *report) add(at field, p position, message string) {
	if r.places != nil && len(r.faults) == maxFaults {
		panic(overflow{})
	}
	if p.line > 0 && p.line == r.markedLine {
		p.column = max(p.column-int32(len(startMark)), 1)
	}
	r.faults = append(r.faults, Error{File: r.file, Line: int(p.line), Column: int(p.column), Field: at.path, Message: shorten(message)})
}

// maxFaults is where the work on a file ends. A fault takes far more memory
// than the two bytes that can cause it.
const maxFaults = 1000

// An overflow is the panic that leaves the reader and the checks, however deep
// they are, at the fault after maxFaults.
type overflow struct{}

// catchOverflow, when deferred, turns an overflow into the faults so far.
func (r *report) catchOverflow(err *error) {
	switch cause := recover(); cause {
	case nil:
	case overflow{}:
		r.sort()
		last := r.faults[len(r.faults)-1]
		last.Field, last.Message = "", fmt.Sprintf("stopped after %d faults; there are more", maxFaults)
		r.faults = append(r.faults, last)
		*err = r.faults
	default:
		panic(cause)
	}
}

// shorten cuts the middle from a message that quotes a very long value.
func shorten(message string) string {
	const kept = 300 // bytes at each end
	if len(message) <= 3*kept {
		return message
	}
	return strings.ToValidUTF8(message[:kept]+"…"+message[len(message)-kept:], "")
}

// written reports whether a file gives the field, which tells a zero that
// someone wrote from one that stands for the default.
func (r *report) written(at field) bool {
	_, ok := r.places[at.hash()]
	return ok
}

// meant returns the name that a misspelt one is near, or "". It stops looking
// after many faults, or a large file of them would take quadratic time.
func (r *report) meant(name string, known iter.Seq[string]) string {
	if len(r.faults) >= 100 {
		return ""
	}
	return closest(name, known)
}

// unknown words the fault of a name that is none of the known ones.
func (r *report) unknown(kind, name string, known iter.Seq[string]) string {
	message := fmt.Sprintf("unknown %s %q", kind, name)
	if meant := r.meant(name, known); meant != "" {
		return fmt.Sprintf("%s; did you mean %q?", message, meant)
	}
	var few []string
	for name := range known {
		if few = append(few, name); len(few) > 16 {
			return message
		}
	}
	if len(few) == 0 {
		return message
	}
	slices.Sort(few)
	return message + "; choose from " + strings.Join(few, ", ")
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	r.sort()
	return r.faults
}

func (r *report) sort() {
	slices.SortStableFunc(r.faults, func(a, b Error) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
}
