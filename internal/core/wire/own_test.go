package wire_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/wire"
	"github.com/cupo/cupo/policy"
)

var (
	minuteQuota = quota("minute", 60, 7, 30*sec, time.Minute)
	dayQuota    = quota("day", 10_000, 900, 49_170*sec, 24*time.Hour)
)

// written returns what headers say of minuteQuota, which binds, and dayQuota.
func written(headers []wire.Header, more ...wire.Standing) http.Header {
	view := wire.View{RetryAfter: 12, Standings: append([]wire.Standing{
		{Name: "minute", Limit: 60, Remaining: 7, Reset: 30, ResetAt: readAt.Unix() + 30, Window: 60},
		{Name: "day", Limit: 10_000, Remaining: 900, Reset: 49_170, ResetAt: readAt.Unix() + 49_170, Window: 86_400},
	}, more...)}
	h := http.Header{}
	for _, header := range headers {
		if value, complete := header.Append(nil, &view); complete {
			h.Set(header.Name, string(value))
		}
	}
	return h
}

// both returns the writer and the reader of a policy's templates.
func both(t *testing.T, from ...policy.Header) (headers []wire.Header, r *wire.Reader) {
	templates := map[string]wire.Template{}
	for _, h := range from {
		template, err := wire.ParseTemplate(h.Template)
		if err != nil {
			t.Fatal(err)
		}
		templates[h.Name], headers = template, append(headers, wire.Templated(h.Name, template))
	}
	return headers, wire.NewReader(templates)
}

func wantQuotas(t *testing.T, r *wire.Reader, h http.Header, want ...wire.Quota) {
	t.Helper()
	if got := read(r, h).Quotas; !slices.Equal(got, want) {
		t.Errorf("%v\n got %+v\nwant %+v", h, got, want)
	}
}

func TestPresetsAreReadBack(t *testing.T) {
	r := wire.NewReader(nil)
	ietf, ietf06, x := wire.Preset("ietf"), wire.Preset("ietf-06"), wire.Preset("x-ratelimit")
	for _, headers := range [][]wire.Header{ietf, slices.Concat(ietf, x), slices.Concat(ietf, ietf06, x)} {
		wantQuotas(t, r, written(headers), minuteQuota, dayQuota)
	}
	for _, headers := range [][]wire.Header{ietf06, slices.Concat(ietf06, x)} {
		wantQuotas(t, r, written(headers), quota("", 60, 7, 30*sec, 0))
	}
	wantQuotas(t, r, written(x), timed(quota("", 60, 7, 30*sec, 0)))
	wantQuotas(t, r, written(ietf, wire.Standing{Name: "slots", Limit: 4, Remaining: 1}),
		minuteQuota, dayQuota, quota("slots", 4, 1, 0, 0))
	wantQuotas(t, r, nil)
}

func TestTheExamplesAreReadBack(t *testing.T) {
	for name, want := range map[string][]wire.Quota{
		"by-address":     {quota("", 60, 7, -1, 0)},
		"tiered":         {timed(quota("", 60, 7, 30*sec, 0))},
		"minute-and-day": {quota("minute", 60, 7, -1, 0), quota("day", 10_000, 900, -1, 0)},
	} {
		p, err := policy.Load("../../../examples/" + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		headers, r := both(t, p.Headers.Templates...)
		for _, preset := range p.Headers.Presets {
			headers = append(headers, wire.Preset(string(preset))...)
		}
		wantQuotas(t, r, written(headers), want...)
		if got := read(wire.NewReader(nil), written(headers)).Quotas; len(got) != len(want) {
			t.Errorf("%s without its policy: %+v", name, got)
		}
	}
}

func TestTemplatesAreReadBackUnderAnyName(t *testing.T) {
	headers, r := both(t,
		policy.Header{Name: "cupo-diario", Template: "${day.remaining} de ${day.limit}, ${day.window}s hasta ${day.reset_at}"},
		policy.Header{Name: "Tightest", Template: "${name}: ${remaining}/${limit};${reset};${window}"},
		policy.Header{Name: "Espera", Template: "${retry_after} s"},
	)
	wantQuotas(t, r, written(headers), timed(dayQuota), minuteQuota)
	if got := read(r, written(headers)).RetryAfter; got != 12*sec {
		t.Errorf("RetryAfter = %v", got)
	}
}

func TestTemplatesOutrankShapes(t *testing.T) {
	_, r := both(t,
		policy.Header{Name: "X-Api-Call-Limit", Template: "${day.remaining}/${day.limit}"},
		policy.Header{Name: "X-RateLimit-Remaining", Template: "${minute.remaining}"},
		policy.Header{Name: "X-RateLimit-Limit", Template: "60"},
	)
	// By its shape the first number would be what is used.
	wantQuotas(t, r, headerOf("X-Api-Call-Limit: 2/10"), quota("day", 10, 2, -1, 0))
	// Shapes fill in what templates leave out, and read what does not fit them.
	wantQuotas(t, r, headerOf("X-RateLimit-Limit: 60\nX-RateLimit-Remaining: 2\nX-RateLimit-Reset: 5"), quota("minute", 60, 2, 5*sec, 0))
	wantQuotas(t, r, headerOf("X-RateLimit-Remaining: 2;w=9"), quota("", -1, 2, -1, 9*sec))
}
