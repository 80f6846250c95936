package accesslog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// addVendorLogs calls add with the first lines of each vendor's log.
func addVendorLogs(f *testing.F, add func(log string)) {
	names, _ := filepath.Glob("../testdata/*.*")
	if len(names) == 0 {
		f.Fatal("there are no logs to start from")
	}
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		lines := slices.Collect(strings.Lines(string(text)))
		add(strings.Join(lines[:min(len(lines), 3)], ""))
	}
}

// readSoundly is read, and checks that a line gives at most one entry and that no flaw quotes one.
func readSoundly(t *testing.T, o Options, log string) []string {
	const secret = "s3cret"
	r := NewReader(wanted, o)
	entries := read(t, r, log)
	if lines := strings.Count(log, "\n") + 1; len(entries)+int(r.Unreadable+r.NoRequest) > lines && !strings.HasPrefix(log, gzipMagic) {
		t.Errorf("%d lines gave %d entries and %+v", lines, len(entries), r.Flaws)
	}
	if said := fmt.Sprint(r.Flaws, r.Formats()); strings.Contains(said, secret) && o.Fields == nil {
		t.Errorf("the reader quotes the log: %s", said)
	}
	return entries
}

// FuzzVendorLogs starts from ALB, W3C, HAProxy, Envoy, CSV and the rest. A log must read the same with Windows's line ends.
func FuzzVendorLogs(f *testing.F) {
	addVendorLogs(f, func(log string) {
		f.Add(log)
		f.Add(strings.ReplaceAll(log, "0", "s3cret"))
	})
	f.Fuzz(func(t *testing.T, log string) {
		entries := readSoundly(t, Options{}, log)
		if strings.HasPrefix(log, gzipMagic) || strings.HasPrefix(log, "\xff\xfe") || strings.HasPrefix(log, "\xfe\xff") {
			return
		}
		if again := readSoundly(t, Options{}, strings.ReplaceAll(log, "\n", "\r\n")); !slices.Equal(again, entries) {
			t.Errorf("with LF:   %q\nwith CRLF: %q", entries, again)
		}
	})
}

// FuzzPrefixes checks that nothing which a client chooses changes how its line is
// read behind the prefix of a container or of syslog, once an earlier line has shown that prefix.
func FuzzPrefixes(f *testing.F) {
	for _, text := range []string{"a", `x: 192.0.2.9` + stamp + `"GET / HTTP/1.1" 200 5`, `| {"time":1803895200,"ip":"192.0.2.9"}`, "] #Fields: time c-ip", ": #", "| {", "| #"} {
		f.Add(text, text)
	}
	readers := map[string]*Reader{} // which are slow to make
	for _, prefix := range []string{
		"", "2027-03-01T10:00:00.5Z stdout F ", "2027-03-01T10:00:00Z ", "[pod/web-1/nginx] ", "web-1  | ",
		"<134>1 2027-03-01T10:00:00Z host nginx 7 - - ", "Mar  1 10:00:00 host nginx[7]: ",
	} {
		readers[prefix] = NewReader(wanted, Options{})
	}
	f.Fuzz(func(t *testing.T, path, agent string) {
		describeBehind := func(prefix string) string {
			r, start := readers[prefix], prefix+`192.0.2.1`+stamp+`"GET /`
			r.lines.prefix = 0 // as at the start of a file
			line := start + asNginxLogs(path) + ` HTTP/1.1" 200 5 "-" "` + asNginxLogs(agent) + `"`
			if err := r.parse([]byte(line)); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			return describe(r.entry)
		}
		want := describeBehind("")
		for prefix := range readers {
			if got := describeBehind(prefix); got != want || !strings.HasPrefix(got, "10:00:00 192.0.2.1 GET /") {
				t.Errorf("behind %q:\ngot  %q\nwant %q", prefix, got, want)
			}
		}
	})
}

func asNginxLogs(text string) string {
	var logged []byte
	for _, c := range []byte(text) {
		if c == '"' || c == '\\' || c < ' ' || c > '~' {
			logged = fmt.Appendf(logged, `\x%02X`, c)
		} else {
			logged = append(logged, c)
		}
	}
	return string(logged)
}

// FuzzFields reads any log with any --fields.
func FuzzFields(f *testing.F) {
	addVendorLogs(f, func(log string) { f.Add("start=time,header.Authorization=request.headers,line=message", log) })
	f.Add("time=when,milliseconds=took,ip=a.b,headers=a,account=a.c", `{"when":1803895200,"took":5,"a":{"b":"192.0.2.1","c":{"id":7}}}`)
	f.Add("line=log,time=Log Time,ip=who", "Log Time;who;log\n1803895200;::1;\n")
	f.Add("line=time", "time,ip\n1803895200,::1\n")
	f.Fuzz(func(t *testing.T, fields, log string) {
		var o Options
		for text := range strings.SplitSeq(fields, ",") {
			m, err := ParseMapping(text)
			if err != nil {
				continue
			}
			if again, err := ParseMapping(m.String()); again != m && !strings.HasSuffix(m.Name, "=") {
				t.Errorf("%v reads back as %v: %v", m, again, err)
			}
			o.Fields = append(o.Fields, m)
		}
		readSoundly(t, o, log)
	})
}
