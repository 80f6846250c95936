package wire

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// These bound the work that one response can cause. What lies past them is ignored.
const (
	maxQuotas  = 32
	maxHeaders = 128 // that speak of limits
	maxLines   = 32  // of one header
	maxValue   = 4096
)

// A Quota is one allowance that a response describes.
type Quota struct {
	// Name is the same in every reply, and empty if the API gives none.
	Name string
	// Limit is -1 if unknown.
	Limit     int64
	Remaining int64
	// Reset counts from now, and is -1 if unknown. For a limit on requests in
	// flight it is 0, since room may come at any moment.
	Reset time.Duration
	// UnixReset means that Reset was given as a Unix time, and so is as coarse as the Date too.
	UnixReset bool
	// Window is 0 if unknown.
	Window time.Duration
	// Tokens means that the quota counts something other than requests.
	Tokens bool
	// Cost is what the API reckoned the request at, or 0 if it does not say.
	Cost int64
	// Refills means that it is surely a bucket, whose room comes back little by little.
	Refills bool
	// Bucket means that Name is what the API calls a bucket, of which each resource may have its own.
	Bucket bool
}

// A Report is what a response says of its rate limits. Counts stop at 15 digits
// and durations at a century, so that sums of them do not overflow.
type Report struct {
	// Quotas holds those whose remainder is known.
	Quotas []Quota
	// RetryAfter is -1 if there is none.
	RetryAfter time.Duration
	// LoneReset is the latest reset that came with no remainder, or -1.
	LoneReset time.Duration
	// Date is the server's clock, or zero if the response lacks it or is a cached one.
	Date time.Time
}

// A Reader reads rate-limit headers in any dialect. It is safe for concurrent use.
type Reader struct {
	own    []ownHeader
	shapes shapeMemo
}

// NewReader returns a reader that knows a policy's templates, by header name.
// They outrank what a header's name suggests. The map may be nil.
func NewReader(templates map[string]Template) *Reader {
	return &Reader{own: ownHeaders(templates)}
}

// Read replaces into with what h says, reusing its slice. Whatever is malformed
// is left out. Absolute times are measured from Date, or failing that from now.
func (r *Reader) Read(h http.Header, now time.Time, into *Report) {
	*into = Report{Quotas: into.Quotas[:0], RetryAfter: -1, LoneReset: -1}

	// One pass costs less than looking up each name, and most are not known in advance.
	var date, age string
	var hints [3]string
	found := make([]field, 0, 8)
	for name, lines := range h {
		if len(lines) == 0 {
			continue
		}
		switch name {
		case "Date":
			date = lines[0]
		case "Age":
			age = lines[0]
		case "Retry-After-Ms":
			hints[0] = lines[0]
		case "X-Ms-Retry-After-Ms":
			hints[1] = lines[0]
		case "Retry-After":
			hints[2] = lines[0]
		case "Content-Type", "Content-Length", "Cache-Control", "Server", "Vary", "Etag", "Connection":
			// too common to be worth a look-up
		default:
			if s := r.shapes.of(name); s != nil && len(found) < maxHeaders {
				found = append(found, field{s, lines[:min(len(lines), maxLines)]})
			}
		}
	}
	if t, ok := parseDate(trim(date)); ok {
		into.Date, now = t, t
	}

	groups := make([]group, 0, 3)
	for i := range r.own {
		own := &r.own[i]
		var matched bool
		if groups, matched = own.read(groups, h, &hints[2]); matched {
			found = slices.DeleteFunc(found, func(f field) bool { return f.header == own.name })
		}
	}
	into.RetryAfter = retryAfter(hints, now)
	if count(age) > 0 {
		into.Date = time.Time{}
		return
	}

	// A map has no order, and the report should.
	slices.SortFunc(found, func(a, b field) int { return strings.Compare(a.header, b.header) })
	for _, f := range found {
		groups = gather(groups, f)
	}
	t := tally{quotas: into.Quotas, loneReset: -1}
	for _, named := range [...]bool{true, false} { // a nameless quota may repeat a named one
		for i := range groups {
			if g := &groups[i]; (g.name != "") == named {
				g.report(&t, now)
			}
		}
	}
	into.Quotas, into.LoneReset = t.quotas, t.loneReset
}

// retryAfter returns the first valid hint of two in milliseconds and Retry-After.
func retryAfter(hints [3]string, now time.Time) time.Duration {
	for _, text := range hints[:2] {
		if n, ok := parseNumber(text); ok {
			return n.times(time.Millisecond)
		}
	}
	n, ok := parseNumber(hints[2])
	if !ok {
		return untilText(hints[2], now)
	}
	if off := n.whole - now.Unix(); -secondsPerDay < off && off < secondsPerDay {
		return until(n.unix(), now) // some servers send a Unix time
	}
	return n.times(time.Second)
}

// A tally lists each quota once, however many dialects describe it.
type tally struct {
	quotas    []Quota
	loneReset time.Duration
	// complete means that an IETF list was read, which other dialects only repeat.
	complete bool
}

// add lists q, or completes the listed quota that it repeats.
func (t *tally) add(q Quota, nameless bool) {
	for i := range t.quotas {
		p := &t.quotas[i]
		if p.Remaining != q.Remaining || p.Limit != q.Limit && p.Limit >= 0 {
			continue
		}
		if nameless && (t.complete || p.agrees(&q)) || !nameless && strings.EqualFold(p.Name, q.Name) {
			p.Limit, p.Window = q.Limit, cmp.Or(p.Window, q.Window)
			if p.Reset < 0 {
				p.Reset, p.UnixReset = q.Reset, q.UnixReset
			}
			return
		}
	}
	if len(t.quotas) < maxQuotas {
		t.quotas = append(t.quotas, q)
	}
}

// agrees reports whether nothing in their times tells two quotas apart.
func (q *Quota) agrees(other *Quota) bool {
	const rounding = 2 * time.Second // Date rounds down, and a reset up
	return (q.Window == 0 || other.Window == 0 || q.Window == other.Window) &&
		(q.Reset < 0 || other.Reset < 0 || (q.Reset-other.Reset).Abs() <= rounding)
}
