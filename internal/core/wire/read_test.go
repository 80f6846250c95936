package wire_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/wire"
)

const (
	sec     = time.Second
	century = 100 * 365 * 24 * time.Hour
)

var readAt = time.Date(2027, 1, 4, 10, 20, 30, 0, time.UTC) // Unix time 1799058030

// headerOf parses lines of "Name: value".
func headerOf(text string) http.Header {
	h := http.Header{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, ":")
		h.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return h
}

func read(r *wire.Reader, h http.Header) (report wire.Report) {
	r.Read(h, readAt, &report)
	return report
}

func quota(name string, limit, remaining int64, reset, window time.Duration) wire.Quota {
	return wire.Quota{Name: name, Limit: limit, Remaining: remaining, Reset: reset, Window: window}
}

func tokens(q wire.Quota) wire.Quota {
	q.Tokens = true
	return q
}

func timed(q wire.Quota) wire.Quota {
	q.UnixReset = true
	return q
}

type dialect struct {
	Name    string
	Now     time.Time
	Headers [][2]string
	Expect  struct {
		RetryAfter *float64 `json:"retry_after_s"`
		Quotas     []struct {
			Limit     *int64
			Remaining int64
			Reset     *float64 `json:"reset_in_s"`
		}
	}
}

func (d *dialect) text() string {
	var b strings.Builder
	for _, h := range d.Headers {
		fmt.Fprintf(&b, "%s: %s\n", h[0], h[1])
	}
	return b.String()
}

func dialects(tb testing.TB) (all []dialect) {
	data, err := os.ReadFile("testdata/dialects.json")
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return all
}

func TestEveryDialectIsRead(t *testing.T) {
	duration := func(seconds *float64) time.Duration {
		if seconds == nil {
			return -1
		}
		return time.Duration(min(*seconds, century.Seconds()) * 1e9).Round(time.Millisecond)
	}
	reader := wire.NewReader(nil)
	var report wire.Report // reused, so that leftovers would show
	for _, d := range dialects(t) {
		t.Run(d.Name, func(t *testing.T) {
			reader.Read(headerOf(d.text()), d.Now, &report)
			if want := duration(d.Expect.RetryAfter); report.RetryAfter != want {
				t.Errorf("RetryAfter = %v, want %v", report.RetryAfter, want)
			}
			var got, want []string
			for _, q := range report.Quotas {
				got = append(got, fmt.Sprint(q.Limit, q.Remaining, q.Reset))
			}
			for _, q := range d.Expect.Quotas {
				if q.Limit == nil {
					q.Limit = new(int64(-1))
				}
				want = append(want, fmt.Sprint(*q.Limit, q.Remaining, duration(q.Reset)))
			}
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Errorf("quotas = %q, want %q", got, want)
			}
		})
	}
}

func TestShapesGiveNamesWindowsAndUnits(t *testing.T) {
	type quotas = []wire.Quota
	for name, c := range map[string]struct {
		header string
		want   quotas
	}{
		"tokens": {`X-RateLimit-Remaining-Tokens: 5
			X-RateLimit-Remaining-Requests: 5`,
			quotas{quota("requests", -1, 5, -1, 0), tokens(quota("tokens", -1, 5, -1, 0))}},
		"bytes in an IETF list": {`RateLimit: "up";r=5
			RateLimit-Policy: "up";q=9;qu="content-bytes"`,
			quotas{tokens(quota("up", 9, 5, -1, 0))}},
		"an unknown vendor": {`Acme-Quota-12hour-Max: 90
			Acme-Quota-12hour-Used: 91
			Acme-Quota-12hour-Reset-Ms: 1500`,
			quotas{quota("acme-12hour", 90, 0, 1500*time.Millisecond, 12*time.Hour)}},
		"a resource": {`X-RateLimit-Remaining: 3
			X-RateLimit-Resource: search`,
			quotas{quota("search", -1, 3, -1, 0)}},
		"lists in step": {`X-RateLimit-Limit: 1, 2000
			X-RateLimit-Policy: 1;w=1, 2000;w=3600
			X-RateLimit-Remaining: 0, 70
			X-RateLimit-Reset: 1, 900`,
			quotas{quota("", 1, 0, sec, sec), quota("#2", 2000, 70, 900*sec, time.Hour)}},
		"Unix milliseconds": {`X-RateLimit-Remaining: 3
			X-RateLimit-Reset: 1799058031250`,
			quotas{timed(quota("", -1, 3, 1250*time.Millisecond, 0))}},
		"a Unix time in 2000, where virtual clocks start": {`Date: Sat, 01 Jan 2000 00:00:00 GMT
			X-RateLimit-Remaining: 3
			X-RateLimit-Reset: 946684860`,
			quotas{timed(quota("", -1, 3, time.Minute, 0))}},
		"an HTTP date": {`X-RateLimit-Remaining: 3
			X-RateLimit-Reset: Mon, 04 Jan 2027 10:21:00 GMT`,
			quotas{quota("", -1, 3, 30*sec, 0)}},
		"two quotas that look alike for now": {`X-RateLimit-Limit: 9
			X-RateLimit-Remaining: 0
			X-RateLimit-Reset: 600
			X-App-Limit-Limit: 9
			X-App-Limit-Remaining: 0
			X-App-Limit-Reset: 5`,
			quotas{quota("app", 9, 0, 5*sec, 0), quota("", 9, 0, 600*sec, 0)}},
		"two dialects, a wrong clock and no Date": {`RateLimit: "api";r=4;t=20
			X-RateLimit-Limit: 9
			X-RateLimit-Remaining: 4
			X-RateLimit-Reset: 1799059000`,
			quotas{quota("api", 9, 4, 20*sec, 0)}},
		"huge numbers": {`X-RateLimit-Remaining: 99999999999999999999999
			X-RateLimit-Reset: 99999999999999999999999
			X-RateLimit-Window: 99999999999999999999999`,
			quotas{timed(quota("", -1, 999_999_999_999_999, century, century))}},
		"Age 0": {`Age: 0
			RateLimit-Remaining: 3`,
			quotas{quota("", -1, 3, -1, 0)}},
		"limits that are no rates": {`X-Pagination-Limit: 50
			X-Upload-Limit: 3/10
			X-Pages-Remaining: 0`, nil},
	} {
		if got := read(wire.NewReader(nil), headerOf(c.header)).Quotas; !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestDateIsReadAsNetHTTPReadsIt(t *testing.T) {
	texts := []string{
		"Monday, 04-Jan-27 10:20:30 GMT", "Mon Jan  4 10:20:30 2027", "soon",
		"Mon, 30 Feb 2027 10:20:30 GMT", "Mon, 00 Jan 2027 10:20:30 GMT", "Mon, 04 an F2027 10:20:30 GMT",
		"Mon, 04 Jan 2027 24:20:30 GMT", "Mon, 04 Jan 2x27 10:20:30 GMT",
	}
	for i := range 1500 {
		texts = append(texts, readAt.Add(time.Duration(i)*86_461*sec).Format(http.TimeFormat))
	}
	reader := wire.NewReader(nil)
	for _, text := range texts {
		want, _ := http.ParseTime(text)
		if got := read(reader, http.Header{"Date": {text}}).Date; !got.Equal(want) {
			t.Errorf("%q gave %v, want %v", text, got, want)
		}
	}
}

func TestACachedResponseDoesNotTellTheTime(t *testing.T) {
	got := read(wire.NewReader(nil), headerOf("Age: 9\nDate: Mon, 04 Jan 2027 10:20:21 GMT\nRetry-After: 4"))
	if !got.Date.IsZero() || got.RetryAfter != 4*sec {
		t.Errorf("got %+v", got)
	}
}

func TestQuotasAreBoundedUnderAFloodOfNames(t *testing.T) {
	reader := wire.NewReader(nil)
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			h := headerOf("RateLimit: " + strings.Repeat("a;r=1,", 600))
			for i := range 400 {
				h.Set(fmt.Sprintf("X-RateLimit-Remaining-%d-%d", g, i), "1")
			}
			if n := len(read(reader, h).Quotas); n != 32 {
				t.Errorf("%d quotas, want 32", n)
			}
		})
	}
	wg.Wait()
}

func FuzzRead(f *testing.F) {
	for _, d := range dialects(f) {
		f.Add(d.text(), "")
	}
	f.Add("Own: 3 of 9 (day) ", "${day.remaining} of ${day.limit} (${name}) ")
	f.Add("Own: a1", "${name}${reset_at}${retry_after}")
	f.Add("RateLimit: \"a\\", "${remaining}")
	f.Fuzz(func(t *testing.T, text, template string) {
		own, _ := wire.ParseTemplate(template)
		reader, h := wire.NewReader(map[string]wire.Template{"Own": own}), headerOf(text)
		report := read(reader, h)
		sane := func(d time.Duration) bool { return -1 <= d && d <= century }
		if len(report.Quotas) > 32 || !sane(report.RetryAfter) {
			t.Errorf("got %+v", report)
		}
		for _, q := range report.Quotas {
			if q.Remaining < 0 || q.Limit < -1 || q.Window < 0 || !sane(q.Reset) || !sane(q.Window) {
				t.Errorf("got %+v", q)
			}
		}
		if again := read(reader, h); len(h) <= 128 && !slices.Equal(again.Quotas, report.Quotas) {
			t.Errorf("got %+v and then %+v", report, again)
		}
	})
}

// ordinary returns responses of a dozen headers or so.
func ordinary() map[string]http.Header {
	const trio = `Date: Mon, 04 Jan 2027 10:20:30 GMT
		Content-Type: application/json
		Content-Length: 512
		Cache-Control: private
		Etag: "abc"
		Server: nginx
		X-Request-Id: 7c1f09ab
		X-Content-Type-Options: nosniff
		Strict-Transport-Security: max-age=31536000
		X-RateLimit-Limit: 60
		X-RateLimit-Remaining: 59
		X-RateLimit-Reset: 1799058060`
	return map[string]http.Header{
		"x-ratelimit": headerOf(trio),
		"default":     headerOf(trio + "\nRateLimit: \"minute\";r=59;t=30\nRateLimit-Policy: \"minute\";q=60;w=60"),
	}
}

func TestAnOrdinaryResponseAllocatesNothing(t *testing.T) {
	reader := wire.NewReader(nil)
	var report wire.Report
	for name, h := range ordinary() {
		if n := testing.AllocsPerRun(100, func() { reader.Read(h, readAt, &report) }); n > 0 || len(report.Quotas) != 1 {
			t.Errorf("%s: %v allocations for %+v", name, n, report.Quotas)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, h := range ordinary() {
		b.Run(name, func(b *testing.B) {
			reader := wire.NewReader(nil)
			var report wire.Report
			b.ReportAllocs()
			for b.Loop() {
				reader.Read(h, readAt, &report)
			}
		})
	}
}
