package replay_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/testkit/realserver"
	"github.com/cupo/cupo/internal/tools/replay"
	"github.com/cupo/cupo/internal/tools/replay/accesslog"
	"github.com/cupo/cupo/internal/tools/replay/report"
)

const logins = `
limits: {minute: {quota: 2, window: 1m, algorithm: anchored, count_status: [401]}}
routes: [{methods: [POST], paths: [/login], limits: [minute]}]`

func replayWith(t *testing.T, policy, log string, o replay.Options) (*report.Report, error) {
	t.Helper()
	return replay.Run(t.Context(), parse(t, policy), only(strings.NewReader(log)), o)
}

func fields(t *testing.T, pairs ...string) (o replay.Options) {
	t.Helper()
	for _, pair := range pairs {
		m, err := accesslog.ParseMapping(pair)
		if err != nil {
			t.Fatal(err)
		}
		o.Fields = append(o.Fields, m)
	}
	return o
}

// Each sample is made up. It has three failed logins from one client, from 10:00:31 on, and one from another.
func TestEachFormatBehindEachPrefix(t *testing.T) {
	samples, _ := filepath.Glob("testdata/*")
	if len(samples) == 0 {
		t.Fatal("no samples")
	}
	for _, path := range samples {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sample := strings.NewReplacer("lb haproxy[1]: ", "\x00", "stdout F ", "\x00").Replace(string(text))
		for _, wrap := range []string{
			"%s", "2027-03-01T10:00:31.1Z stdout F %s", "2027-03-01T10:00:31.1Z %s", "[pod/web-1/nginx] %s", "web-1  | %s",
			"<134>Mar  1 10:00:31 lb web[1]: %s", "2027-03-01T10:00:31.1+00:00 lb web: %s", "<134>1 2027-03-01T10:00:31Z lb web 1 - - %s",
			`{"log":%q,"stream":"stdout","time":"2027-03-01T11:11:11Z"}`,
		} {
			var log strings.Builder
			for line := range strings.Lines(sample) {
				fmt.Fprintf(&log, wrap+"\n", strings.TrimSpace(line[strings.IndexByte(line, 0)+1:]))
			}
			r, err := replayWith(t, logins, log.String(), replay.Options{})
			if err != nil {
				t.Errorf("%s as %s: %v", path, wrap, err)
			} else if r.Requests != 4 || r.Refused != 1 || r.Hardest[0].ID != "192.0.2.7" || r.Flaws.Unreadable > 0 || r.From.Truncate(sec) != start.Add(31*sec) {
				t.Errorf("%s as %s: %+v", path, wrap, r)
			}
		}
	}
}

func TestLogsOfRealServers(t *testing.T) {
	const nginx = `server { listen 127.0.0.1:$PORT; return 401; }`
	traefik := func(format string) func(*testing.T) *realserver.Server {
		return func(t *testing.T) *realserver.Server {
			server := realserver.Start(t, nil, "traefik", "--entrypoints.web.address=127.0.0.1:$PORT", "--accesslog.format="+format,
				"--accesslog.addinternals", "--ping.entrypoint=web", "--global.checknewversion=false", "--global.sendanonymoususage=false")
			// It listens before it has loaded its settings, and logs nothing until then.
			for began := time.Now(); !strings.Contains(server.Output(), "ping@internal") && time.Since(began) < 20*sec; time.Sleep(20 * ms) {
				if response, err := http.Get(server.URL + "/ping"); err == nil {
					response.Body.Close()
				}
			}
			return server
		}
	}
	for name, c := range map[string]struct {
		format string
		start  func(*testing.T) *realserver.Server
	}{
		"nginx": {"common or combined", func(t *testing.T) *realserver.Server { return realserver.NginxWith(t, "access_log output;"+nginx) }},
		"nginx JSON": {"JSON", func(t *testing.T) *realserver.Server {
			return realserver.NginxWith(t, `log_format j escape=json '{"msec":"$msec","request_time":"$request_time","remote_addr":"$remote_addr",'
				'"request":"$request","status":"$status"}'; access_log output j;`+nginx)
		}},
		"HAProxy": {"HAProxy", func(t *testing.T) *realserver.Server {
			return realserver.HAProxyWith(t, "log stdout local0\noption httplog\ncapture request header Host len 50\nhttp-request deny deny_status 401")
		}},
		"Traefik":      {"common or combined", traefik("common")},
		"Traefik JSON": {"Traefik JSON", traefik("json")},
		"Caddy": {"Caddy JSON", func(t *testing.T) *realserver.Server {
			config := "{\nadmin off\n}\nhttp://:$PORT {\nbind 127.0.0.1\nlog\nrespond 401\n}\n"
			return realserver.Start(t, map[string]string{"Caddyfile": config}, "caddy", "run", "--config", "Caddyfile")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, began := c.start(t), time.Now()
			for _, path := range []string{"/login?a=b", "/login", "/other", "/login"} {
				response, err := http.Post(server.URL+path, "", nil)
				if err != nil {
					t.Fatal(err)
				}
				response.Body.Close()
			}
			// Traefik has no route, so its answers are 404s. A server logs a request after it has answered.
			policy := strings.Replace(logins, "401", "401, 404", 1)
			r, err := replayWith(t, policy, server.Output(), replay.Options{})
			for ; (err != nil || r.Limits[0].Requests < 3) && time.Since(began) < 20*sec; time.Sleep(10 * ms) {
				r, err = replayWith(t, policy, server.Output(), replay.Options{})
			}
			if err != nil || r.Limits[0].Requests != 3 || r.Refused != 1 || r.Hardest[0].ID != "127.0.0.1" || r.Formats[0].Name != c.format ||
				r.To.Before(began.Add(-2*sec)) || r.To.After(time.Now()) {
				t.Errorf("%v %+v\n%s", err, r, server.Output())
			}
		})
	}
}

func TestADurationMovesARequestOnlyInAKnownUnit(t *testing.T) {
	for _, c := range []struct {
		field   string
		options replay.Options
		moved   time.Duration
	}{
		{`"duration":1500`, replay.Options{}, 0},
		{`"duration":1500`, fields(t, "milliseconds=duration"), 1500 * ms},
		{`"duration":"1.5s"`, replay.Options{}, 1500 * ms},
		{`"request_time":1.5`, replay.Options{}, 1500 * ms},
	} {
		r, err := replayWith(t, tenAMinute, lineWith(`"time":"2027-03-01T10:00:00.000Z",`+c.field), c.options)
		if err != nil || start.Sub(r.From) != c.moved || (r.Flaws.NoUnit > 0) != (c.moved == 0) {
			t.Errorf("%s: %v %+v", c.field, err, r)
		}
	}
}

func TestATimeWithNoZone(t *testing.T) {
	const log = "time,ip\n2027-03-01 10:00:00,192.0.2.1"
	for zone, want := range map[*time.Location]time.Time{nil: start, time.FixedZone("", 3600): start.Add(-time.Hour)} {
		r, err := replayWith(t, "limits: {m: {quota: 1, window: 1m}}", log, replay.Options{Zone: zone})
		if err != nil || !r.From.Equal(want) || (len(r.Warnings()) > 0) != (zone == nil) {
			t.Errorf("%v %+v", err, r)
		}
	}
}

func TestAFieldThatThePolicyNeedsAndNoLineHas(t *testing.T) {
	const (
		policy = "key: {header: X-Key}" + logins
		json   = `{"time":"2027-03-01T10:00:00Z","ip":"192.0.2.1","http":{"verb":"POST","route":"/login"},"code":401,"token":"k"}`
		csv    = "Time;IP;http.verb;http.route;code;token\n2027-03-01T10:00:00Z;192.0.2.1;POST;/login;401;k"
	)
	for _, log := range []string{json, csv} {
		_, err := replayWith(t, policy, log, replay.Options{})
		for _, field := range []string{"method", "path", "status", "header.X-Key"} {
			if !strings.Contains(fmt.Sprint(err), "no line has "+field) {
				t.Errorf("%s is not named in: %v", field, err)
			}
		}
		r, err := replayWith(t, policy, log, fields(t, "method=http.verb", "path=http.route", "status=code", "header.x-key=token"))
		if err != nil || r.Limits[0].Requests != 1 || r.Keyless > 0 || !strings.Contains(r.Reading()[0], "path=http.route") {
			t.Errorf("with the fields named: %v %+v", err, r)
		}
		r, err = replayWith(t, policy, log, replay.Options{Without: []string{"method", "path", "status", "header.x-key"}})
		if err != nil || len(r.Assumed) != 4 {
			t.Errorf("without them: %v %+v", err, r)
		}
		if _, err = replayWith(t, policy, log, fields(t, "status=cod")); !strings.Contains(fmt.Sprint(err), "no line has cod") {
			t.Errorf("with a misspelt name: %v", err)
		}
	}
}

func TestFieldsThatOnlySomeLinesLackAreCounted(t *testing.T) {
	const (
		policy = "limits: {m: {quota: 9, window: 1m}}\n"
		whole  = `{"time":1803895200,"ip":"192.0.2.1","method":"POST","host":"a.example","path":"/a","status":401}` + "\n"
		common = `192.0.2.1 - - [01/Mar/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"
	)
	without := func(text string) string { return strings.Replace(whole, text, "", 1) }
	for _, c := range []struct{ routes, log, want string }{
		{"", whole + common, ""},
		{"", without(`"method":"POST",`), ""},
		{"", whole + without(`"method":"POST",`) + without("POST"), "The method is missing from 2 of the lines, where replay had to take it for GET"},
		{"", whole + without(`"path":"/a",`), "The path is missing from 1 of the lines, where replay had to take it for /"},
		{"", common + without(`,"status":401`), "The status is missing from 1 of the lines, where replay had to take it for 200"},
		{"", "time,ip,status\n1803895200,192.0.2.1,401\n1803895200,192.0.2.1,\n", "The status is missing from 1 of the lines, where replay had to take it for 200"},
		{"routes: [{hosts: [a.example], limits: [m]}]", whole + common, "The host is missing from 1 of the lines, where replay had to match no such route"},
	} {
		r, err := replayWith(t, policy+c.routes, c.log, replay.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(r.Assumed, "\n"); got != c.want {
			t.Errorf("%sgot %q, want %q", c.log, got, c.want)
		}
	}
}

func TestJSONLinesMayChangeTheirShape(t *testing.T) {
	const log = `{"time":1803895200,"ip":"192.0.2.1","status":201}
{"status":202,"time":1803895201,"ip":"192.0.2.1"}
{"ts":1803895202,"request":{"uri":"/","remote_ip":"192.0.2.1"},"status":203}
{"StartUTC":1803895203,"ClientHost":"192.0.2.1","DownstreamStatus":204}
{"":0,"time":1803895204,"ip":"192.0.2.1","status":205}`
	replies, _ := run(t, parse(t, "limits: {m: {quota: 9, window: 1m}}"), strings.NewReader(log))
	wantStatuses(t, replies, "201 202 203 204 205")
}

func TestClientsBehindABalancer(t *testing.T) {
	const policy = "limits: {m: {quota: 1, window: 1m}}"
	for _, line := range []string{
		`10.0.0.1 - - [01/Mar/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl/8" "203.0.113.9, 192.0.2.%d"`,
		`{"time":"2027-03-01T10:00:00Z","remote_addr":"10.0.0.1","http_x_forwarded_for":"192.0.2.%d"}`,
	} {
		log := fmt.Sprintf(line+"\n"+line, 1, 2)
		r, err := replayWith(t, policy, log, replay.Options{})
		if err != nil || r.Refused != 1 || !strings.Contains(fmt.Sprint(r.Warnings()), "10.0.0.1, whose clients") {
			t.Errorf("untrusted: %v %+v", err, r)
		}
		var o replay.Options
		o.Network.Trusted = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
		if r, err = replayWith(t, policy, log, o); err != nil || r.Limits[0].Callers != 2 || len(r.Warnings()) > 0 {
			t.Errorf("trusted: %v %+v", err, r)
		}
	}
}

func TestHostNamesAreClients(t *testing.T) {
	const line = `%s - - [01/Mar/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"
	r, err := replayWith(t, "limits: {m: {quota: 1, window: 1m}}", fmt.Sprintf(line+line+line, "a.example", "b.example", "A.example"), replay.Options{})
	if err != nil || r.Limits[0].Callers != 2 || r.Hardest[0].ID != "a.example" {
		t.Errorf("%v %+v", err, r)
	}
}

func TestThoseWhoAreOnlyTurnedAwayAreNoCallers(t *testing.T) {
	const policy = `
key: {header: Authorization}
limits:
  minute: {quota: 1000, window: 1m}
  brake: {quota: 30, window: 1m, per: ip, count_status: [401], blocks: counted}`
	var guesses, customers []call
	for i := range 2000 {
		guesses = append(guesses, call{key: fmt.Sprint("guess", i), ip: "192.0.2.66", status: []int{401, 429}[i%2]})
	}
	for i := range 100 {
		customers = append(customers, call{key: fmt.Sprint("key", i)}.times(i+1)...)
	}
	r := reportOn(t, parse(t, policy), logOf(t, guesses, customers))
	if l := r.Limits[0]; l.Demand.P99 != 99 || l.Callers != 100 || l.NeverServed != 2000 {
		t.Errorf("%+v, with %+v", l, l.Demand)
	}
	for _, l := range reportOn(t, parse(t, policy), logOf(t, guesses)).Limits {
		if l.Demand != nil {
			t.Errorf("guesses alone suggest a quota for %s: %+v", l.Name, l.Demand)
		}
	}
}
