package wire

import (
	"net/http"
	"strings"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	day           = secondsPerDay * time.Second

	maxCount    = 999_999_999_999_999
	maxDuration = 100 * 365 * day

	// As a delay this is 15 years, longer than any window. As a time it is in 1985.
	firstUnixTime = 500_000_000
	// As a time this is in the year 5138, or in milliseconds in 1973.
	firstUnixMilli = 100_000_000_000
)

// A number is a decimal that is not negative. Floats would admit NaN and lose digits.
type number struct{ whole, billionths int64 }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func parseNumber(text string) (n number, ok bool) {
	text = trim(text)
	i := 0
	for ; i < len(text) && isDigit(text[i]); i++ {
		n.whole = min(n.whole*10+int64(text[i]-'0'), maxCount)
	}
	if i > 0 && i < len(text) && text[i] == '.' {
		i++
		for place := int64(1e8); i < len(text) && isDigit(text[i]); i, place = i+1, place/10 {
			n.billionths += int64(text[i]-'0') * place
		}
	}
	return n, i > 0 && i == len(text)
}

func (n number) times(unit time.Duration) time.Duration {
	if n.whole >= int64(maxDuration/unit) {
		return maxDuration
	}
	return time.Duration(n.whole*int64(unit) + n.billionths*unit.Milliseconds()/1000)
}

func (n number) unix() time.Time {
	if n.whole >= firstUnixMilli {
		return time.UnixMilli(n.whole)
	}
	return time.Unix(n.whole, n.billionths)
}

// count returns -1 for anything but a number, and rounds down.
func count(text string) int64 {
	if n, ok := parseNumber(text); ok {
		return n.whole
	}
	return -1
}

// delay reads a number of units, or the likes of "6m0s". Anything else gives -1.
func delay(text string, unit time.Duration) time.Duration {
	if n, ok := parseNumber(text); ok {
		return n.times(unit)
	}
	if text != "" && isDigit(text[0]) {
		if d, err := time.ParseDuration(text); err == nil {
			return min(d, maxDuration)
		}
	}
	return -1
}

// reset reads a delay or a time, telling them apart by size unless the role does.
func reset(text string, r role, unit time.Duration, now time.Time) (_ time.Duration, isUnixTime bool) {
	n, ok := parseNumber(text)
	switch {
	case !ok:
		return untilText(text, now), false
	case r == roleResetAt, r == roleReset && n.whole >= firstUnixTime*int64(time.Second/unit):
		return until(n.unix(), now), true
	default:
		return n.times(unit), false
	}
}

func until(t, now time.Time) time.Duration { return min(max(t.Sub(now), 0), maxDuration) }

// timeLayouts are the times that servers write besides HTTP's own.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.RFC1123Z, "2006-01-02 15:04:05 UTC"}

// untilText reads an HTTP date, one of timeLayouts or the likes of "6m0s". Anything else gives -1.
func untilText(text string, now time.Time) time.Duration {
	const shortestTime = len("2006-01-02T15:04Z")
	if text = bounded(text); len(text) < shortestTime {
		return delay(text, time.Second)
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return until(t, now)
		}
	}
	if t, ok := parseDate(text); ok {
		return until(t, now)
	}
	return delay(text, time.Second)
}

// parseDate is http.ParseTime with a short cut for the form that nearly every
// response has, on which time.Parse would take as long as all the rest of Read.
func parseDate(text string) (time.Time, bool) {
	if text == "" {
		return time.Time{}, false
	}
	// Mon, 02 Jan 2006 15:04:05 GMT
	if len(text) == len(http.TimeFormat) && (text[25:] == " GMT" || text[25:] == " UTC") && text[19] == ':' && text[22] == ':' {
		two := func(i int) int {
			if !isDigit(text[i]) || !isDigit(text[i+1]) {
				return -1
			}
			return int(text[i]-'0')*10 + int(text[i+1]-'0')
		}
		month := strings.Index("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ", text[8:12])
		d, century, year, h, m, s := two(5), two(12), two(14), two(17), two(20), two(23)
		if month%4 == 0 && min(d-1, century, year, h, m, s) >= 0 && h < 24 && m < 60 && s < 60 {
			t := time.Date(century*100+year, time.Month(month/4+1), d, h, m, s, 0, time.UTC)
			return t, d <= 28 || t.Day() == d
		}
	}
	t, err := http.ParseTime(text)
	return t, err == nil
}
