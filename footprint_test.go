package cupo_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

func TestThePackageLinksNoServerDependency(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "cupo/store/memstore") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	if heavy := regexp.MustCompile(`.*(redis|redigo|rueidis|valkey|prometheus|bbolt|fasthttp|cobra|pflag).*`).FindAll(out, -1); heavy != nil {
		t.Errorf("a program that imports cupo also links %s", heavy)
	}
}

// allocations counts the heap objects of one call. Under the race detector,
// where sync.Pool drops items at random, it is the least of many calls.
func allocations(call func()) float64 {
	if info, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return testing.AllocsPerRun(100, call)
	}
	least := testing.AllocsPerRun(1, call)
	for range 30 {
		least = min(least, testing.AllocsPerRun(1, call))
	}
	return least
}

func TestAllowDoesNotAllocate(t *testing.T) {
	for _, algorithm := range []string{"fixed", "anchored", "sliding", "bucket"} {
		for _, quota := range []int{1, 1_000_000} { // refused, and allowed
			l, ctx := open(t, fmt.Sprintf(`
key: {header: Key}
limits: {hour: {quota: %d, window: 1h, algorithm: %s}, day: {quota: 1000000, window: 1d}}`, quota, algorithm)), t.Context()
			if n := allocations(func() { _, _ = l.Allow(ctx, "a key that is longer than thirty-two bytes") }); n != 0 {
				t.Errorf("%s with a quota of %d: %v allocations", algorithm, quota, n)
			}
		}
	}
}

func TestMemoryPerCallerDoesNotFollowTheQuota(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const callers = 2000
	perCaller := func(algorithm string, quota int64) int64 {
		l := open(t, fmt.Sprintf("limits: {l: {quota: %d, window: 1000h, algorithm: %s}}", quota, algorithm))
		before := heap()
		for i := range callers {
			if d, err := l.AllowN(t.Context(), fmt.Sprintf("10.0.%d.%d", i/256, i%256), quota); err != nil || !d.Allowed {
				t.Fatalf("got %+v, %v", d, err)
			}
		}
		return (heap() - before) / callers
	}
	for _, algorithm := range []string{"fixed", "anchored", "sliding", "bucket"} {
		for _, quota := range []int64{10, 1_000_000} {
			if bytes := perCaller(algorithm, quota); bytes > 200 {
				t.Errorf("%s: a caller who spends a quota of %d takes %d bytes", algorithm, quota, bytes)
			}
		}
	}
}
