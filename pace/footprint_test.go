package pace_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
)

func TestThePackageLinksNoServerDependency(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "cupo/internal/client/pacer") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	if heavy := regexp.MustCompile(`.*(redis|redigo|rueidis|valkey|prometheus|bbolt|fasthttp|cobra|pflag).*`).FindAll(out, -1); heavy != nil {
		t.Errorf("a program that imports pace also links %s", heavy)
	}
}

// The bubble fails if a goroutine is left, and its clock moves only while all are blocked.
func TestTenThousandWaiters(t *testing.T) {
	withAndWithout(t, perMinute(2500), func(t *testing.T, a *api, c *pace.Transport) {
		a.stranger(2499, "GET /")
		expect(t, c, 200, "GET /")
		var all sync.WaitGroup
		all.Go(func() { crowd(t, c, 10_000, 1, "GET /") })
		synctest.Wait()
		equal(t, "sent while the quota is spent", len(a.sent()), 1)
		all.Wait()
		equal(t, "refusals", a.answered(429), 0)
		between(t, "time", a.elapsed(), 4*time.Minute, 245*time.Second)
	})
}

func TestStateIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("fills every table")
	}
	heapMB := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	for name, p := range map[string]*policy.Policy{"with a policy": perMinute(60), "with no options": nil} {
		bubble(t, name, func(t *testing.T) {
			c := pace.New(pace.WithPolicy(p), answering(200, func() io.ReadCloser { return http.NoBody }))
			const round = 48_000 // whole turnovers of the tables
			var heap [3]int
			for i := range len(heap) * round {
				expect(t, c, 200, fmt.Sprintf("GET http://host%d.test/", i), fmt.Sprint("Authorization: ", i))
				if (i+1)%round == 0 {
					heap[i/round] = heapMB()
				}
			}
			t.Log("MiB after each round:", heap)
			between(t, "MiB at the end", heap[2], 0, min(heap[1]+6, 100))
			runtime.KeepAlive(c)
		})
	}
}

// BenchmarkRoundTrip measures a request that need not wait, over a base that does nothing.
func BenchmarkRoundTrip(b *testing.B) {
	const limit = 1_000_000_000
	for name, p := range map[string]*policy.Policy{"no options": nil, "policy": policy.ByKey("Authorization", policy.PerDay(limit))} {
		for _, line := range []string{"GET /v1/documents/7", "POST /v1/documents"} {
			b.Run(name+"/"+strings.Fields(line)[0], func(b *testing.B) {
				now := time.Now().UTC()
				resp := &http.Response{StatusCode: 200, Header: http.Header{}, Body: http.NoBody}
				setHeader(resp.Header, []string{
					"Date: " + now.Format(http.TimeFormat), "Content-Type: application/json", "Content-Length: 0",
					fmt.Sprint("X-RateLimit-Limit: ", limit), fmt.Sprint("X-RateLimit-Remaining: ", limit-1), fmt.Sprint("X-RateLimit-Reset: ", now.Unix()+3600),
				})
				c := pace.New(pace.WithPolicy(p), pace.WithBase(roundTripper(func(*http.Request) (*http.Response, error) { return resp, nil })))
				r := request(b.Context(), line)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := c.RoundTrip(r); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
