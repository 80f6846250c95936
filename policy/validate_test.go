package policy

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// wantFault checks that a one-line policy has one fault, at the ^ in its text.
// A policy without ^ must be valid.
func wantFault(t *testing.T, marked, message string) {
	t.Helper()
	text, column := strings.Replace(marked, "^", "", 1), strings.Index(marked, "^")+1
	if column == 0 {
		wantValid(t, text)
	} else if faults := faultsOf(t, text); len(faults) != 1 || faults[0].Column != column || !strings.Contains(faults[0].Message, message) {
		t.Errorf("%s:\n got %v\nwant column %d: %s", marked, faults, column, message)
	}
}

func TestLimitRules(t *testing.T) {
	for fields, message := range map[string]string{
		"window: 1d, timezone: ^Local":                        "differs between machines",
		"window: 1d, timezone: ^Europe/Atlantis":              "unknown timezone",
		"window: 24h, ^timezone: UTC":                         "only for a fixed window",
		"window: 1d, algorithm: sliding, ^timezone: UTC":      "only for a fixed window",
		"window: ^1x, timezone: UTC":                          "not a length",
		"window: ^1mo, algorithm: anchored":                   "only algorithm fixed has months",
		"window: 1m, ^burst: 2":                               "only for algorithm bucket",
		"window: 1m, algorithm: bucket, burst: ^0":            "from 1",
		"window: 1d, algorithm: bucket, burst: 36525":         "",
		"algorithm: concurrent, ^window: 1m":                  "concurrent",
		"algorithm: concurrent, ^count_rejected: true":        "concurrent",
		"algorithm: concurrent, ^count_status: 401":           "concurrent",
		"algorithm: concurrent, ^refund_status: 5xx":          "concurrent",
		"algorithm: concurrent, ^cost_from: X":                "concurrent",
		"window: 1m, count_status: 401, ^refund_status: 500":  "does not go with count_status",
		"window: 1m, count_status: 401, ^cost_from: X":        "does not go with count_status",
		"window: 1m, ^count_status: []":                       "is empty",
		"window: 1m, count_status: [4XX, ^4]":                 "not a status",
		"window: 1m, ^blocks: all":                            "needs count_status",
		"window: 1m, cost_from: ^X Rows":                      "not a header",
		"window: 1m, shadow: ^maybe":                          "true or false",
		"window: 1m, per: ^key":                               "needs key.header",
		"window: 1m, per: [ip, ^global]":                      "stands alone",
		"window: 1m, per: [header.X-A, ^header.x-a]":          "repeated",
		"window: 1m, per: ^headers.X-A":                       `did you mean "header.X-A"`,
		"window: 1m, per: ^header":                            "valid name",
		"window: 1m, per: ^path.id":                           "needs a route",
		"window: 1m, per: [ip, header.X-A, 'query.user[id]']": "",
	} {
		wantFault(t, "{limits: {a: {quota: 1, "+fields+"}}}", message)
	}
	for text, message := range map[string]string{
		"^{name: x}":                                                              "at least one limit",
		"{limits: {^a: {quota: 1}}}":                                              "is required",
		"{limits: {^a: {window: 1m}}}":                                            "is required",
		"{limits: {a: ^60}}":                                                      "must be a mapping",
		"{limits: {^a.b: {quota: 1, window: 1m}}}":                                "ASCII letters",
		"{limits: {a: {quota: 1125899906842624, window: 3660d}}}":                 "",
		"{limits: {a: {quota: ^1125899906842625, window: 1m}}}":                   "from 0 to",
		"{limits: {a: {quota: ^1, window: 1d, algorithm: bucket, burst: 36526}}}": "100 years",
	} {
		wantFault(t, text, message)
	}
}

func TestPolicyRules(t *testing.T) {
	const limits = `limits: {minute: {quota: 1, window: 1m}, all: {quota: 1, window: 1m, per: global, shadow: true},` +
		` slow: {quota: 9, window: 1d, algorithm: bucket, burst: 99999, per: ip}}`
	const key = "'sha256:6ab9f1eb8f7d3388f4f9d586f66e99'"
	for fields, message := range map[string]string{
		"name: ^../x":                                              "cannot name a file",
		"key: {header: A, ^query: b}":                              "one place",
		"key: {header: ^'Authorization: Bearer'}":                  "only the name",
		"^key: {invalid_status: 401}":                              "needs header, query or cookie",
		"routes: [{limits: [minute, ^minute]}]":                    "repeated",
		"routes: [{cost: ^0}]":                                     "from 1",
		"routes: [{exempt: true, ^limits: slow}]":                  "exempt",
		"routes: [{exempt: true, ^cost: 2}]":                       "exempt",
		"routes: [{^paths: []}, {}]":                               "is empty",
		"routes: [{^url: /a}, {}]":                                 "unknown field",
		"routes: [{methods: ^PSOT}]":                               `did you mean "POST"`,
		"routes: [{methods: ^any}]":                                "leave methods out",
		"routes: [{methods: ^'GET, POST'}]":                        "as a list",
		"routes: [{methods: [PROPFIND, QUERY]}]":                   "",
		"routes: [{hosts: ^'a.com:443'}]":                          "not a host",
		"routes: [{hosts: ^'api.*.com'}]":                          "not a host",
		"routes: [{paths: ^login}]":                                "start with /",
		"routes: [{paths: ^'/{a...}/b'}]":                          "must end the path",
		"routes: [{paths: ^'/{a}/{a}'}]":                           "repeated",
		"routes: [{paths: ^'/{id}.json'}]":                         "whole segment",
		"routes: [{paths: ^'/<id>'}]":                              "as {id}",
		"routes: [{paths: ^'/a?b=1'}]":                             "query",
		"routes: [{paths: ^'/a, /b'}]":                             "as a list",
		"routes: [{paths: ^/a/../b}]":                              "..",
		"routes: [{paths: '/v1/jobs:cancel/'}]":                    "",
		"plans: {pro: {^minuet: 1}}":                               `did you mean "minute"`,
		"plans: {pro: {^all: 1}}":                                  "is global",
		"plans: {pro: {minute: ^-1}}":                              "from 0",
		"plans: {pro: {slow: ^1}}":                                 "100 years",
		"callers: {^secret: {}}":                                   "sha256:HEX",
		"callers: {10.0.0.1: {quotas: {^all: 1}}}":                 "is global",
		"callers: {'::ffff:10.0.0.1': {}, ^10.0.0.1/32: {}}":       "same caller",
		"callers: {10.0.0.1/32: {}, ^'::ffff:10.0.0.1': {}}":       "same caller",
		"callers: {" + key + ": {quotas: {^slow: 10}}}":            "counts by address",
		"callers: {10.0.0.1: {exempt: true, ^quotas: {slow: 10}}}": "exempt",
		"plans: {gold: {}}, callers: {10.0.0.1: {plan: ^glod}}":    `did you mean "gold"`,
		"headers: ^x-rate-limit":                                   `did you mean "x-ratelimit"`,
		"headers: [ietf, ^none]":                                   "stands alone",
		"headers: [ietf, ^ietf]":                                   "repeated",
		"^headers: []":                                             "write none",
		"headers: {^'A B': x}":                                     "not a valid name",
		"headers: {^Content-Length: '${limit}'}":                   "cannot be replaced",
		"headers: {A: x, ^a: x}":                                   "repeated",
		`headers: {A: ^"x\r\nB: y"}`:                               "one line",
		"headers: {A: ^'${remainign}'}":                            `did you mean "remaining"`,
		"headers: {A: ^'${hour.limit}'}":                           `unknown limit "hour"`,
		"headers: {A: ^'${all.limit}'}":                            "shadow",
		"headers: {A: ^'{{ minute.reset_at }}'}":                   "${minute.reset_at}",
		"reject: {body: ^'${limit'}":                               "closing brace",
		`reject: {body: '{"limit": ${limit}}'}`:                    "",
		"reject: {body: ^''}":                                      "needs a value",
		"reject: {status: ^200}":                                   "400 to 599",
		"reject: {status: ^0}":                                     "400 to 599",
		"reject: {content_type: ^json}":                            "media type",
		"cors_origins: ^app.example.com":                           "an origin such as",
		"cors_origins: ^https://*.example.com":                     "an origin such as",
		"cors_origins: ^https://A.com:443/":                        `"https://a.com"`,
		"cors_origins: ['http://[::1]:8080']":                      "",
		"client: {share: ^0}":                                      "above 0",
		"client: {share: ^50%}":                                    "not a number",
		"client: {attempts: ^0}":                                   "from 1",
		"client: {max_wait: ^1mo}":                                 "30d",
		"client: {never_repeat: ^/a/*}":                            "wildcard",
		"client: {cache: [^{paths: /a}]}":                          "above zero",
		"client: {cache: [{paths: ^a, ttl: 1m}]}":                  "start with /",
	} {
		wantFault(t, "{"+fields+", "+limits+"}", message)
	}
}

func TestPathParameterMustBeInEveryPath(t *testing.T) {
	for route, message := range map[string]string{
		"{limits: a, paths: ['/a/{id}', '/b/{id...}']}": "",
		"{limits: a, paths: ['/a/{id}', ^'/b/{ID}']}":   "needs {id}",
		"^{limits: a}": "needs {id}",
	} {
		wantFault(t, "{limits: {a: {quota: 1, window: 1m, per: path.id}}, routes: ["+route+"]}", message)
	}
}

func TestRoutesThatNeverMatch(t *testing.T) {
	for routes, takers := range map[string]string{
		"{}, ^{paths: /a}":                                             "routes[0]",
		"{paths: '/a/{id}'}, ^{paths: /A/me/}":                         "routes[0]",
		"{methods: GET}, ^{methods: HEAD}":                             "routes[0]",
		"{hosts: '*.x'}, ^{hosts: [a.x, '*.b.x']}":                     "routes[0]",
		"{paths: '/a/{r...}', exempt: true}, ^{paths: /a/login}":       "routes[0]",
		"{methods: GET}, {methods: PUT}, ^{methods: [GET, PUT]}":       "routes[0], routes[1]",
		"{paths: /a}, {paths: '/a/{x}/{r...}'}, ^{paths: '/a/{r...}'}": "routes[0], routes[1]",
		"{paths: /a}, {paths: '/a/{x}'}, {paths: '/a/{r...}'}":         "",
		"{paths: /a/me}, {paths: '/a/{id}'}":                           "",
		"{methods: HEAD}, {methods: GET}, {}":                          "",
		"{hosts: '*.x'}, {hosts: x}, {hosts: '::1'}":                   "",
		"{paths: /a}, {paths: [/a, /b]}":                               "",
		"{paths: /A, exempt: true}, {paths: /a}":                       "",
	} {
		wantFault(t, "{limits: {a: {quota: 1, window: 1m}}, routes: ["+routes+"]}", "all go to "+takers)
	}
}

// Requests made of the routes' own words, and one other, show every route that can match.
func TestNeverMatchAgreesWithTryingEveryRequest(t *testing.T) {
	all := []string{""}
	for i := 0; len(all[i]) < len("/a/a/a"); i++ {
		all = append(all, all[i]+"/a", all[i]+"/b", all[i]+"/c")
	}
	rapid.Check(t, func(t *rapid.T) {
		p := ByAddress(PerMinute(1))
		p.Routes = rapid.SliceOfN(anyRoute, 1, 6).Draw(t, "routes")
		for i := range p.Routes {
			p.Routes[i].Exempt = false
		}
		router, matched := NewRouter(p.Routes), map[int]bool{}
		for _, path := range all {
			for _, host := range []string{"x", "a.x", "b.x", "b.a.x"} {
				for _, method := range []string{"GET", "HEAD", "POST", "PUT"} {
					matched[router.Match(method, host, path).Routes[0]] = true
				}
			}
		}
		faults, _ := errors.AsType[Errors](p.Validate())
		for i := range p.Routes {
			if slices.ContainsFunc(faults, func(e Error) bool { return e.Field == fmt.Sprintf("routes[%d]", i) }) == matched[i] {
				t.Fatalf("route %d matches: %v; faults: %v", i, matched[i], faults)
			}
		}
	})
}

func TestValidateInGo(t *testing.T) {
	for want, spoil := range map[string]func(*Policy){
		"limits: a policy needs":                    func(p *Policy) { p.Limits = nil },
		"limits.minute: two limits":                 func(p *Policy) { p.Limits[1].Name = "minute" },
		`limits[""]: a limit needs a name`:          func(p *Policy) { p.Limits[0].Name = "" },
		"limits.minute.window: a window is a whole": func(p *Policy) { p.Limits[0].Window.Length++ },
		"limits.day.window: must be either":         func(p *Policy) { p.Limits[1].Window.Length = day },
		"limits.day.algorithm: unknown algorithm 9": func(p *Policy) { p.Limits[1].Algorithm = 9 },
		"limits.day.timezone: Local differs":        func(p *Policy) { p.Limits[1].Timezone = time.Local },
		"limits.day.blocks: needs count_status":     func(p *Policy) { p.Limits[1].BlocksCounted = true },
		"key.invalid_status[0]: 40 is not":          func(p *Policy) { p.Key.InvalidStatus = Statuses{40} },
		"routes[0].cost: must be from 1":            func(p *Policy) { p.Routes = []Route{{Cost: -1}} },
		"routes: a policy has at most":              func(p *Policy) { p.Routes = make([]Route, maxRoutes+1) },
		"callers.<id>: a caller is":                 func(p *Policy) { p.Callers = map[string]Caller{"secret": {}} },
		"headers: has either":                       func(p *Policy) { p.Headers = Headers{[]Preset{IETF}, []Header{{"A", "b"}}} },
		"client.share: must be above 0":             func(p *Policy) { p.Client.Share = math.NaN() },
		"client.jitter: must not be negative":       func(p *Policy) { p.Client.Jitter = new(-time.Second) },
	} {
		p := ByKey("Authorization", PerMinute(60), PerDay(10_000))
		if err := p.Validate(); err != nil {
			t.Fatal(err)
		}
		spoil(p)
		if faults, _ := errors.AsType[Errors](p.Validate()); len(faults) != 1 || !strings.HasPrefix(faults.Error(), want) {
			t.Errorf("got %v, want %s", faults, want)
		}
	}
}

func TestLimitsAreBounded(t *testing.T) {
	p := new(Policy)
	for i := range maxLimits {
		p.Limits = append(p.Limits, Limit{Name: fmt.Sprint("l", i), Window: Every(time.Minute)})
	}
	if err := p.Validate(); err != nil {
		t.Fatal(err)
	}
	p.Limits = append(p.Limits, PerDay(1))
	if err := p.Validate(); err == nil || !strings.Contains(err.Error(), "at most 2000 limits") {
		t.Errorf("got %v", err)
	}
}
