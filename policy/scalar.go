package policy

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// Scalars are read from their text, not from the type that YAML guesses, so
// "60" is 60, and 010 is not quietly 8.

var (
	integerPattern = regexp.MustCompile(`^[-+]?\d+(_\d+)*$`)
	decimalPattern = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	statusPattern  = regexp.MustCompile(`^[1-5](\d\d|xx)$`)
)

// text is never empty, unless v is at fault.
func (v value) text() string {
	switch {
	case v.node.Kind == yaml.MappingNode && v.node.Style&yaml.FlowStyle != 0:
		v.fail("must be a single value, not a mapping; quote text that starts with {")
	case v.node.Kind != yaml.ScalarNode:
		v.fail("must be a single value, not %s", v.kind())
	case isNull(v.node) || v.node.Value == "":
		v.fail("needs a value")
	default:
		return v.node.Value
	}
	return ""
}

func (v value) texts() []string { return listOf(v, value.text) }

func (v value) integer() int64 {
	text := v.text()
	digits := strings.TrimLeft(text, "+-")
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	switch {
	case !integerPattern.MatchString(text):
		v.fail("%q is not a whole number in plain digits, such as 10000 or 10_000", text)
	case digits[0] == '0' && digits != "0":
		v.fail("%s may be read as octal; write it without the leading zero", text)
	case err != nil:
		v.fail("%s is out of range", text)
	default:
		return n
	}
	return 0
}

func (v value) smallInteger() int {
	n := v.integer()
	if n < math.MinInt32 || n > math.MaxInt32 {
		v.fail("%d is out of range", n)
	}
	return int(n)
}

func (v value) decimal() float64 {
	text := v.text()
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !decimalPattern.MatchString(text) {
		v.fail("%q is not a number such as 0.5", text)
	}
	return n
}

// fraction reads 80% or 0.8.
func (v value) fraction() float64 {
	text := v.text()
	number, percent := strings.CutSuffix(text, "%")
	if percent {
		number = strings.TrimSpace(number) + "e-2" // dividing would make 99.9% differ from 0.999
	}
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || !decimalPattern.MatchString(number) {
		v.fail("%q is not a part of the quota, such as 80%% or 0.8", text)
	} else if !percent && n > 1 && n <= 100 {
		v.fail("%s would be %[1]s times the quota; write %[1]s%%", text)
	}
	return n
}

func (v value) boolean() bool {
	switch text := v.text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		v.fail("must be true or false, not %q", text)
	}
	return false
}

// choice returns the index of v among names.
func (v value) choice(kind string, names ...string) int {
	text := v.text()
	i := slices.Index(names, text)
	if i < 0 {
		v.fail("%s", v.report.unknown(kind, text, slices.Values(names)))
	}
	return max(i, 0)
}

func (v value) algorithm() Algorithm {
	return Algorithm(v.choice("algorithm", algorithmNames()...))
}

func algorithmNames() (names []string) {
	for a := Fixed; a <= Concurrent; a++ {
		names = append(names, a.String())
	}
	return names
}

func (v value) status() int {
	text := strings.ToLower(v.text())
	if !statusPattern.MatchString(text) {
		v.fail("%q is not a status such as 401 or a class such as 5xx; write several as a list", text)
		return 0
	}
	n, _ := strconv.Atoi(strings.TrimSuffix(text, "xx"))
	return n
}

func (v value) window() Window {
	w, err := ParseWindow(v.text())
	if err != nil {
		v.fail("%v", err)
	}
	return w
}

func (v value) duration() time.Duration {
	text := v.text()
	if text == "0" {
		return 0
	}
	w, err := parseSpan(text)
	if err != nil {
		v.fail("%v", err)
	} else if w.Calendar == Month {
		v.fail("months differ in length; write 30d")
	}
	return w.Duration()
}

func (v value) timezone() *time.Location {
	text := v.text()
	zone, err := time.LoadLocation(text)
	if err != nil {
		v.fail("unknown timezone %q; write its IANA name, such as Europe/Madrid or UTC", text)
	}
	return zone
}
