package policy

import (
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// repeated returns n copies of format, each with another address for its %s.
func repeated(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255))
	}
	return text.String()
}

// allocated returns all the bytes that f allocates, which is more than it holds at once.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestCrowdedFilesAreRefusedUnparsed(t *testing.T) {
	for _, text := range []string{
		clean + "cors_origins: [" + strings.Repeat("a,", 1_900_000) + "]",
		clean + "cors_origins:\n" + strings.Repeat("- a\n", 900_000),
		clean + "cors_origins:\n" + strings.Repeat("#\n- a\n", 600_000),
		clean + "plans: {" + strings.Repeat("abcd,", 500_000) + "}",
		clean + "cors_origins: [" + strings.Repeat("abc: d,", 500_000) + "]",
		clean + "plans:\n a: &a {a: 1}\n" + strings.Repeat(" abcd: *a\n", 300_000),
		clean + "  - [" + strings.Repeat("abcdefgh,", 400_000) + "]",
	} {
		var faults Errors
		taken := allocated(func() { faults = faultsOf(t, text) })
		if !strings.Contains(faults.Error(), "too crowded") || taken > 3*len(text) {
			t.Errorf("…%s: took %d times its size, and got %.200s", text[len(text)-20:], taken/len(text), faults)
		}
	}
}

func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}

func TestTheEstimateCoversTheParsersTree(t *testing.T) {
	for _, format := range []string{
		"%s: a\n", "%s:\n", "? %s\n", "- %s\n", "- - - %s\n", "- %s: {a, b, c}\n", "%s: [a: b, c: d]\n",
		"%s: [[], {}, [[a]]]\n", `%s: {"a":{"b":["c"]}}` + "\n", "%s:\n  a: b\n  c:\n  - d\n",
	} {
		data := []byte(repeated(format, 100))
		documents, err := firstDocuments(data, 1)
		if err != nil {
			t.Fatalf("%q: %v", format, err)
		}
		if got, nodes := estimateNodes(data), countNodes(documents[0].Content[0])-1; got < nodes {
			t.Errorf("%q: estimated %d of %d nodes", format, got, nodes)
		}
	}
}

func TestLargePoliciesFitTheBounds(t *testing.T) {
	const callers = 100_000
	const head = clean + "plans: {pro: {a: 2}}\ncallers:\n  192.0.2.1: &gold {quotas: {a: 5, b: 9}}\n"
	for name, text := range map[string]string{
		"plans":   head + repeated("  %s: {plan: pro}\n", callers),
		"quotas":  head + repeated("  %s: {quotas: {a: 5, b: 9}}\n", callers),
		"aliases": head + repeated("  %s: *gold\n", callers),
		"JSON":    `{"limits":{"a":{"quota":1,"window":"1m"}},"callers":{` + repeated(`"%s":{"quotas":{"a":5}},`, callers) + `"192.0.2.1":{}}}`,
	} {
		if name != "aliases" { // one whole reading is enough for the test's time
			if r := new(report); !r.fitsParser(r.markStart([]byte(text))) {
				t.Errorf("%s: %v", name, r.err())
			}
		} else if p, err := Parse("p.yaml", []byte(text)); err != nil || len(p.Callers) != callers+1 || p.Callers["10.1.0.0"].Quotas["b"] != 9 {
			t.Errorf("%s: %.200v", name, err)
		}
	}
}

func TestALargeFileLeavesTheHeapRoomOnlyForItsPolicy(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	text := []byte(clean + "callers:\n  192.0.2.1: &gold {quotas: {a: 5}}\n" + repeated("  %s: *gold\n", 20_000))
	var read, collected runtime.MemStats
	p, err := Parse("p.yaml", text)
	runtime.ReadMemStats(&read)
	runtime.GC()
	runtime.ReadMemStats(&collected)
	if err != nil || read.NextGC > collected.NextGC*11/10 {
		t.Errorf("the heap may grow to %d bytes where %d would do: %v", read.NextGC, collected.NextGC, err)
	}
	runtime.KeepAlive(p)
}

func TestJSONIsNotHeldBackByTheParser(t *testing.T) {
	body := `{"a": [` + strings.Repeat(`"abcdefgh",`, 20_000) + "1]}"
	for _, before := range []string{"", "\ufeff", "# A comment {\r\n\r\n---\r\n  "} {
		if taken := allocated(func() { _ = faultsOf(t, before+body) }); taken > 50*len(body) {
			t.Errorf("after %q: took %d times its size", before, taken/len(body))
		}
	}
}

func TestFaultsInJSONKeepTheirColumns(t *testing.T) {
	for text, want := range map[string]string{
		`{"limits": {"a": {"quota": -1, "window": "1m"}}}`:           "p.yaml:1:28: limits.a.quota",
		"\n " + `{"limits": {"a": {"quota": -1, "window": "1m"}}}`:   "p.yaml:2:29: limits.a.quota",
		"{\n" + `"limits": {"a": {"quota": -1, "window": "1m"}}}`:    "p.yaml:2:27: limits.a.quota",
		"---\n" + `{"limits": {"a": {"quota": -1, "window": "1m"}}}`: "p.yaml:2:28: limits.a.quota",
		`{"limits": @}`: "p.yaml:1:12: not valid YAML",
	} {
		if got := faultsOf(t, text).Error(); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFaultsAreBounded(t *testing.T) {
	for _, list := range []string{"routes", "cors_origins"} { // found by the reader, and by the checks
		faults := faultsOf(t, "limits: {a: {quota: 1, window: 1m}}\n"+list+": ["+strings.Repeat("a, ", 2*maxFaults)+"]")
		if last := faults[len(faults)-1]; len(faults) != maxFaults+1 || !strings.Contains(last.Message, "there are more") {
			t.Errorf("%s: %d faults, ending in %v", list, len(faults), last)
		}
	}
	if got := faultsOf(t, edited("60", strings.Repeat("é", 1<<16))).Error(); len(got) > 1000 || !strings.Contains(got, "not a whole number") {
		t.Errorf("a long value gives %d bytes: %.200s", len(got), got)
	}
}

func TestWhatAnAliasRepeatsIsReadEachTime(t *testing.T) {
	p, err := Parse("p.yaml", []byte(`
limits:
  a: &a {quota: 1, window: 1m, refund_status: [500, 502]}
  b: *a
  c: {<<: *a}
  d: {<<: *a}
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range p.Limits {
		if l.Quota != 1 || !reflect.DeepEqual(l.RefundStatus, Statuses{500, 502}) {
			t.Errorf("got %+v", l)
		}
	}
}

func TestALargeFileLeavesTheCollectorAsItWas(t *testing.T) {
	for _, percent := range []int{-1, 200} {
		usual := debug.SetGCPercent(percent)
		_ = faultsOf(t, strings.Repeat(" ", largeFile))
		if got := debug.SetGCPercent(usual); got != percent {
			t.Errorf("GOGC went from %d to %d", percent, got)
		}
	}
}
