package docgen

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/cupo/cupo/policy"
)

func TestARouteTakesNoMemoryForTheLimitsOfOthers(t *testing.T) {
	allocated := func(limitCount, routeCount int) uint64 {
		var limits, routes strings.Builder
		for i := range limitCount {
			fmt.Fprintf(&limits, "  l%d: {quota: 1, window: 1m}\n", i)
		}
		for i := range routeCount {
			fmt.Fprintf(&routes, "  - {paths: [/%d], limits: [l%d]}\n", i, i%limitCount)
		}
		p, err := policy.Parse("p.yaml", []byte("limits:\n"+limits.String()+"routes:\n"+routes.String()))
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err := Write(io.Discard, p, Options{"en", Markdown}); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	perRoute := func(limits int) uint64 { return (allocated(limits, 1000) - allocated(limits, 300)) / 700 }
	if few, many := perRoute(3), perRoute(300); many > few*3/2 {
		t.Errorf("a route takes %d bytes among many limits, and %d among few", many, few)
	}
}
