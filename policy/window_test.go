package policy

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const day = 24 * time.Hour

func TestParseWindow(t *testing.T) {
	for _, c := range []struct {
		want      Window
		spellings []string // the first is what String gives
	}{
		{Every(500 * time.Millisecond), []string{"500ms"}},
		{Every(time.Minute), []string{"1m", "60s", "minute", "1 minute", "1min", "60S"}},
		{Every(90 * time.Minute), []string{"1h30m", "90m", "1h 30m"}},
		{Window{Calendar: Day}, []string{"1d", "day", "1 day", "Day"}},
		{Window{Calendar: Week}, []string{"1w", "week"}},
		{Window{Calendar: Month}, []string{"1mo", "month"}},
		{Every(day), []string{"24h", "86400s"}},
		{Every(36 * time.Hour), []string{"1d12h"}},
		{Every(7 * day), []string{"7d"}},
		{Every(14 * day), []string{"14d", "2w"}},
		{Every(MaxWindow), []string{"3660d"}},
	} {
		if got := c.want.String(); got != c.spellings[0] {
			t.Errorf("String() = %s, want %s", got, c.spellings[0])
		}
		for _, text := range c.spellings {
			if got, err := ParseWindow(text); got != c.want || err != nil {
				t.Errorf("ParseWindow(%q) = %#v, %v", text, got, err)
			}
		}
	}
}

func TestParseWindowNamesTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"ambiguous":             {"1M", "1h30M"},
		"ISO 8601":              {"PT1M"},
		"needs a unit":          {"60"},
		"from 1ms":              {"0s"},
		"only window in months": {"2mo", "1mo1d"},
		"longer than 3660d":     {"3660d1ms", "99999999999999999999s", "9223372036854775807w"},
		`did you mean "minute"`: {"minuet", "minutes"},
		"not a length of time":  {"", "m", "-1s", "1.5h", "1h30", "1m1h", "1m1m", "500us", "1y"},
	} {
		for _, text := range texts {
			if w, err := ParseWindow(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("ParseWindow(%q) = %v, %v; want an error with %q", text, w, err, cause)
			}
		}
	}
}

func TestWindowStringReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Hour, day}).Draw(t, "unit")
		w := Every(unit * time.Duration(rapid.Int64Range(1, int64(MaxWindow/unit)).Draw(t, "count")))
		if got, err := ParseWindow(w.String()); got != w || err != nil {
			t.Fatalf("%s reads back as %#v, %v", w, got, err)
		}
	})
}

func FuzzParseWindow(f *testing.F) {
	for _, text := range []string{"500ms", "1h 30m", " Minute", "1 month", "1M", "0s", "1w2d3h4min5sec6ms", "3660d1ms", "PT1M"} {
		f.Add(text)
	}
	syntax := regexp.MustCompile(aWindow["pattern"].(string))
	f.Fuzz(func(t *testing.T, text string) {
		w, err := ParseWindow(text)
		if err != nil {
			return
		}
		if again, err := ParseWindow(w.String()); again != w || err != nil || w.Duration() <= 0 || w.Duration() > MaxWindow {
			t.Errorf("%q is %s, which reads back as %#v, %v", text, w, again, err)
		}
		if !syntax.MatchString(strings.TrimSpace(text)) { // Go's \s knows fewer spaces than an editor's
			t.Errorf("the schema refuses %q", text)
		}
	})
}
