package wire

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// A field is a header that is about a limit.
type field struct {
	*shape
	lines []string
}

// A group gathers the values that belong together, still as text.
type group struct {
	family, name            string
	window                  time.Duration
	tokens, refills, bucket bool
	text                    [roleCount]string
	millis                  [roleCount]bool
	// Only the IETF's lists may span several lines.
	states, policies []string
}

// gather adds f to the group of its family.
func gather(groups []group, f field) []group {
	at := 0
	for at < len(groups) && groups[at].family != f.family {
		at++
	}
	if at == len(groups) {
		groups = append(groups, group{family: f.family, name: f.name, window: f.window, tokens: f.tokens})
	}
	g, value := &groups[at], bounded(f.lines[0])
	switch f.role {
	case roleBare:
		g.setBare(f, value)
	case rolePolicy:
		g.policies = f.lines
	default:
		g.set(f.role, value, f.unit)
		g.bucket = g.bucket || f.bucket
	}
	return groups
}

// set keeps the first value for each role, so that a template's stays.
func (g *group) set(r role, value string, unit time.Duration) {
	if g.text[r] == "" {
		g.text[r], g.millis[r] = value, unit == time.Millisecond
	}
}

func (g *group) unit(r role) time.Duration {
	if g.millis[r] {
		return time.Millisecond
	}
	return time.Second
}

// setBare reads a header whose name has no role.
func (g *group) setBare(f field, value string) {
	first, _ := cut(value, ';')
	switch {
	case first == "":
	case isDigit(first[0]):
		if used, size, ok := strings.Cut(first, "/"); !ok { // 400
			g.set(roleLimit, value, 0)
		} else if f.rate { // 32/40
			g.set(roleUsed, used, 0)
			g.set(roleLimit, size, 0)
			g.refills = true
		}
	case first[0] != '"' && strings.Contains(first, "="): // limit=80, remaining=33
		for pair := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' }) {
			key, text, _ := strings.Cut(pair, "=")
			g.set(roles[strings.ToLower(trim(key))], trim(text), 0)
		}
	default: // "api";r=33;t=17
		g.states = f.lines
	}
}

// report adds the group's quotas to t. Some APIs list several in each header, in step.
func (g *group) report(t *tally, now time.Time) {
	if g.states != nil {
		reportList(t, g.states, g.policies)
	}
	rest := g.text
	if rest[roleRemaining] == "" && rest[roleUsed] == "" {
		lone, _ := g.nextReset(&rest, now)
		t.loneReset = max(t.loneReset, lone)
	}
	for i := 0; i < maxQuotas && (rest[roleRemaining] != "" || rest[roleUsed] != ""); i++ {
		limit, remaining := nextMember(&rest[roleLimit]), nextMember(&rest[roleRemaining])
		used := count(nextMember(&rest[roleUsed]).item)
		q := Quota{Name: cmp.Or(g.name, g.text[roleLabel]), Limit: count(limit.item), Remaining: count(remaining.item), Tokens: g.tokens, Refills: g.refills, Bucket: g.bucket}
		if remaining.item == "" && q.Limit >= 0 && used >= 0 {
			q.Remaining = max(q.Limit-used, 0)
		}
		if q.Reset, q.UnixReset = g.nextReset(&rest, now); q.Remaining < 0 {
			continue
		}
		if i > 0 {
			q.Name += "#" + strconv.Itoa(i+1)
		}
		q.Window = cmp.Or(
			max(delay(nextMember(&rest[roleWindow]).item, g.unit(roleWindow)), 0),
			limit.window(), remaining.window(), g.policyWindow(q.Limit), g.window)
		t.add(q, g.name == "" && i == 0)
	}
}

// nextReset takes a member from each kind of reset. A delay is best, as it needs no clock.
func (g *group) nextReset(rest *[roleCount]string, now time.Time) (best time.Duration, isUnixTime bool) {
	best = -1
	for r := roleResetAfter; r <= roleResetAt; r++ {
		text := rest[r]
		if text == "" {
			continue
		}
		if isDigit(text[0]) { // else it is a date, whose comma parts nothing
			text = nextMember(&rest[r]).item
		}
		if best < 0 {
			best, isUnixTime = reset(text, r, g.unit(r), now)
		}
	}
	return best, isUnixTime
}

// policyWindow finds limit among policies like "80;w=60", which early drafts
// list after the limit itself, and later ones in a header of their own.
func (g *group) policyWindow(limit int64) time.Duration {
	list := g.text[roleLimit]
	if g.policies != nil {
		list = bounded(g.policies[0])
	}
	for strings.Contains(list, ";") {
		if m := nextMember(&list); limit >= 0 && count(m.item) == limit && m.window() > 0 {
			return m.window()
		}
	}
	return 0
}
