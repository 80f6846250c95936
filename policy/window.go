package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type unit struct {
	names    []string // the symbol first
	length   time.Duration
	calendar Calendar // what exactly one of it means
}

// units runs from the longest to the shortest, as the terms of a length must.
var units = []unit{
	{[]string{"mo", "month", "months"}, 0, Month},
	{[]string{"w", "week", "weeks"}, 7 * 24 * time.Hour, Week},
	{[]string{"d", "day", "days"}, 24 * time.Hour, Day},
	{[]string{"h", "hr", "hour", "hours"}, time.Hour, 0},
	{[]string{"m", "min", "minute", "minutes"}, time.Minute, 0},
	{[]string{"s", "sec", "second", "seconds"}, time.Second, 0},
	{[]string{"ms", "millisecond", "milliseconds"}, time.Millisecond, 0},
}

var (
	termPattern     = regexp.MustCompile(`^(\d+) ?([a-zA-Z]+) ?`)
	errWindowLength = fmt.Errorf("a window is a whole number of milliseconds, from 1ms to %s", Every(MaxWindow))
)

// ParseWindow reads a window as the file spells it: "500ms", "1h30m", "minute".
// One day, week or month is a Calendar window, while "24h" and "7d" are lengths.
func ParseWindow(text string) (Window, error) {
	w, err := parseSpan(text)
	if err == nil && w == (Window{}) {
		err = errWindowLength
	}
	return w, err
}

// parseSpan is ParseWindow, but allows a length of zero.
func parseSpan(text string) (Window, error) {
	rest := strings.TrimSpace(text)
	if i := unitIndex(rest); i >= 0 && standsAlone(strings.ToLower(rest)) {
		rest = "1" + rest // "minute"
	}
	var total time.Duration
	for previous := -1; previous < 0 || rest != ""; {
		term := termPattern.FindStringSubmatch(rest)
		if term == nil || unitIndex(term[2]) <= previous {
			return Window{}, spanError(text)
		}
		alone := previous < 0 && term[0] == rest
		previous, rest = unitIndex(term[2]), rest[len(term[0]):]
		u := units[previous]
		count, err := strconv.ParseInt(term[1], 10, 64)
		switch {
		case term[2] == "M":
			return Window{}, fmt.Errorf("%q is ambiguous: write m for minutes, or 1mo for a month", text)
		case alone && count == 1 && u.calendar != 0:
			return Window{Calendar: u.calendar}, nil
		case u.calendar == Month:
			return Window{}, errors.New("the only window in months is 1mo; write a longer one in days, such as 90d")
		case err != nil || count > int64((MaxWindow-total)/u.length):
			return Window{}, fmt.Errorf("%q is longer than %s", text, Every(MaxWindow))
		}
		total += time.Duration(count) * u.length
	}
	return Every(total), nil
}

// standsAlone reports whether a unit's name needs no number, as "minute" does not.
func standsAlone(name string) bool { return len(name) > 2 && !strings.HasSuffix(name, "s") }

func unitIndex(name string) int {
	name = strings.ToLower(name)
	return slices.IndexFunc(units, func(u unit) bool { return slices.Contains(u.names, name) })
}

func spanError(text string) error {
	const examples = "500ms, 60s, 10m, 1h30m, 1d, 1w or 1mo"
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return fmt.Errorf("%s needs a unit, as in %[1]ss for seconds", text)
	}
	if strings.HasPrefix(text, "P") {
		return fmt.Errorf("%q looks like an ISO 8601 duration; write it like %s", text, examples)
	}
	if word := closest(text, slices.Values([]string{"second", "minute", "hour", "day", "week", "month"})); word != "" {
		return fmt.Errorf("%q is not a length of time; did you mean %q?", text, word)
	}
	return fmt.Errorf("%q is not a length of time such as %s", text, examples)
}

// String returns w as the file spells it, in a form that ParseWindow reads back.
func (w Window) String() string {
	for _, u := range units {
		if w.Calendar != 0 && w.Calendar == u.calendar {
			return "1" + u.names[0]
		}
	}
	switch {
	case w.Length <= 0 || w.Length%time.Millisecond != 0:
		return w.Length.String()
	case w.Length == 24*time.Hour:
		return "24h" // 1d would follow the calendar
	}
	var text strings.Builder
	for _, u := range units[unitIndex("d"):] {
		if w.Length >= u.length {
			fmt.Fprintf(&text, "%d%s", w.Length/u.length, u.names[0])
			w.Length %= u.length
		}
	}
	return text.String()
}
