package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func paths(patterns ...string) Route { return Route{Paths: patterns} }

var siteRoutes = []Route{
	0:  {Paths: []string{"/health", "/public/{rest...}"}, Exempt: true},
	1:  {Paths: []string{"/login"}, Methods: []string{"POST"}},
	2:  {Paths: []string{"/reports"}, Methods: []string{"GET"}},
	3:  paths("/users/{id}/keys"),
	4:  paths("/users/me/keys", "/users/me"),
	5:  paths("/files/{name...}"),
	6:  paths("/café", "/100%25", "/a%2Fb"),
	7:  {Hosts: []string{"Admin.example.com", "2001:DB8::1"}},
	8:  {Hosts: []string{"*.example.com"}},
	9:  paths("/"),
	10: paths("/{section}"),
}

func TestMatch(t *testing.T) {
	router := NewRouter(siteRoutes)
	for request, want := range map[string][2]int{
		"POST h /login":                {1, 1},
		"Post h /login/":               {1, 1},
		"POST h /LOGIN":                {1, 1},
		"POST h //login":               {1, 1},
		"POST h /login;x=1":            {1, 1},
		"POST h /;x/login":             {1, 1},
		"POST h /%6cog%49n":            {1, 1},
		"POST h /logın":                {1, 1},
		"POST h /a/../login":           {-1, 1},
		"POST h /../../login":          {-1, 1},
		"POST h /./login":              {-1, 1},
		"POST h /a/..;x/login":         {-1, 1},
		"POST h /a/%2e%2E/login":       {-1, 1},
		"POST h /%zz/..%2flogin":       {-1, 1},
		`POST h /a\..\login`:           {10, 1},
		"POST h /login#x":              {10, 1},
		"POST h /login%3Bx":            {10, 1},
		"POST h /login%23x":            {10, 10},
		"POST h /%256cogin":            {10, 10},
		"GET h /login":                 {10, 10},
		"HEAD h /reports":              {2, 2},
		"PUT h /reports":               {10, 10},
		"GET h /health":                {0, 0},
		"GET h /HEALTH":                {10, 10},
		"GET h /public":                {0, 0},
		"GET h /public/A/B":            {0, 0},
		"GET h /health/../orders":      {-1, 10},
		"GET h /public/../reports":     {0, 2},
		"GET h /users/me/keys":         {3, 3},
		"GET h /users/me":              {4, 4},
		"GET h /users/a%2Fb/keys":      {3, -1},
		"GET h /users/../keys":         {3, 10},
		"GET h /files":                 {5, 5},
		"GET h /CAF%C3%89":             {6, 6},
		"GET h /100%":                  {6, 6},
		"GET h /a%2fb":                 {6, -1},
		"GET h /":                      {9, 9},
		"GET h ":                       {9, 9},
		"GET ADMIN.example.com.:443 /": {7, 7},
		"GET [2001:db8:0::1]:80 /":     {7, 7},
		"GET a.b.example.com /":        {8, 8},
		"GET a.example.com /reports":   {2, 2},
		"GET example.com /":            {9, 9},
		"GET badexample.com /":         {9, 9},
		"GET " + strings.Repeat("a.", 500) + "example.com /": {8, 8},
	} {
		parts := strings.Split(request, " ")
		if got := router.Match(parts[0], parts[1], parts[2]).Routes; got != want {
			t.Errorf("%s: routes %v, want %v", request, got, want)
		}
	}
}

func TestInvalidPatternsMatchNothing(t *testing.T) {
	for _, routes := range [][]Route{nil, {paths("/a/*")}, {{Hosts: []string{"h:80"}}}} {
		if got := NewRouter(routes).Match("GET", "h:80", "/a/*").Routes; got != [2]int{-1, -1} {
			t.Errorf("%v: routes %v", routes, got)
		}
	}
}

func TestParam(t *testing.T) {
	router := NewRouter(siteRoutes)
	for _, c := range []struct {
		path, name, want string
		ambiguous        bool
	}{
		{"/users/AB%43;v=1/keys", "id", "abc", false},
		{"/users/a%2Fb/keys", "id", "a/b", false},
		{"/x/../users/7/keys", "id", "7", false},
		{"/users/%FF/keys", "id", "\xff", false},
		{"/users/7/keys", "other", "", false},
		{"/no/such/route", "id", "", false},
		{"/files//A/b/", "name", "a/b", false},
		{"/files/a%2Fb", "name", "a/b", false},
		{"/files", "name", "", false},
		{"/files/a/../b", "name", "b", true},
		{"/users/x%2F..%2F7/keys", "id", "7", true},
	} {
		if got, ambiguous := router.Match("GET", "", c.path).Param(c.name); got != c.want || ambiguous != c.ambiguous {
			t.Errorf("{%s} of %s = %q, %v; want %q, %v", c.name, c.path, got, ambiguous, c.want, c.ambiguous)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	router := NewRouter(siteRoutes)
	for _, path := range []string{"/Users/01ARZ3NDEKTSV4RRFFQ69G5FAV/keys", "/health", "/files/.config/a.txt", "/" + strings.Repeat("A/", 5000), "/" + strings.Repeat("É", 5000)} {
		if n := testing.AllocsPerRun(10, func() { router.Match("GET", "API.example.com:443", path) }); n != 0 {
			t.Errorf("%.40s: %v allocations", path, n)
		}
	}
}

// firstMatch is the rule with no trie: try every route in turn.
func firstMatch(routes []Route, method, host string, path reading) int {
	var segments []string
	for s := path.next(); s != ""; s = path.next() {
		segments = append(segments, s)
	}
	return slices.IndexFunc(routes, func(r Route) bool {
		hostFits := func(h string) bool { return h == host || h[0] == '*' && strings.HasSuffix(host, h[1:]) }
		pathFits := func(p pattern) bool {
			for i, s := range p {
				if s.kind == remainder {
					return true
				}
				if i == len(segments) || s.kind == literal && s.text != segments[i] && (r.Exempt || fold(s.text) != fold(segments[i])) {
					return false
				}
			}
			return len(p) == len(segments)
		}
		return (r.Methods == nil || slices.Contains(r.Methods, method) || method == "HEAD" && slices.Contains(r.Methods, "GET")) &&
			(r.Hosts == nil || slices.ContainsFunc(r.Hosts, hostFits)) && slices.ContainsFunc(patternsOf(r), pathFits)
	})
}

func someOf(t *rapid.T, most int, choices ...string) []string {
	return append([]string(nil), rapid.SliceOfN(rapid.SampledFrom(choices), 0, most).Draw(t, "some")...)
}

var anyRoute = rapid.Custom(func(t *rapid.T) Route {
	r := Route{Methods: someOf(t, 2, "GET", "HEAD", "POST"), Hosts: someOf(t, 1, "a.x", "*.x", "*.a.x"), Exempt: rapid.Bool().Draw(t, "exempt")}
	for range rapid.IntRange(0, 2).Draw(t, "paths") {
		segments := append(someOf(t, 2, "a", "A", "b", "{}"), someOf(t, 1, "{rest...}")...)
		r.Paths = append(r.Paths, strings.Replace(strings.Replace("/"+strings.Join(segments, "/"), "{}", "{p}", 1), "{}", "{q}", 1))
	}
	return r
})

func TestTrieAgreesWithTryingEveryRoute(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		routes := rapid.SliceOfN(anyRoute, 0, 8).Draw(t, "routes")
		router := NewRouter(routes)
		for range 30 {
			method := rapid.SampledFrom([]string{"GET", "HEAD", "POST", "PUT"}).Draw(t, "method")
			host := rapid.SampledFrom([]string{"x", "a.x", "b.x", "b.a.x"}).Draw(t, "host")
			path := "/" + strings.Join(someOf(t, 7, "/", "/", "/a", "/A", "/b", "c", ".", "..", ";", "%2F", "%2e", "%61", "%", `\`, "#"), "")
			want := [2]int{firstMatch(routes, method, host, splitFirst(path)), firstMatch(routes, method, host, decodeFirst(path))}
			if got := router.Match(method, host, path).Routes; got != want {
				t.Fatalf("%s %s%s: routes %v, want %v", method, host, path, got, want)
			}
		}
	})
}

func FuzzMatch(f *testing.F) {
	for _, path := range []string{"/login", "/public/..;/users/%2e/keys", `/files\%zz#/é`, "/.%2e", "/a;%2F/.."} {
		f.Add("a.example.com:80", path)
	}
	router, anyHost := NewRouter(siteRoutes), siteRoutes[:7]
	f.Fuzz(func(t *testing.T, host, path string) {
		router.Match("POST", host, path).Param("name")
		one, other := splitFirst(path), decodeFirst(path)
		want := [2]int{firstMatch(anyHost, "POST", "", one), firstMatch(anyHost, "POST", "", other)}
		if got := NewRouter(anyHost).Match("POST", host, path).Routes; got != want {
			t.Errorf("routes %v, want %v", got, want)
		}
		if !readsTwoWays(path) && one.remainder() != other.remainder() {
			t.Error("the readings differ, but only one was tried")
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	run := func(name string, routes []Route, host, path string) {
		b.Run(name, func(b *testing.B) {
			router := NewRouter(routes)
			b.ReportAllocs()
			for b.Loop() {
				router.Match("GET", host, path)
			}
		})
	}
	for _, n := range []int{5, 1000} {
		var byPath, byHost []Route
		for i := range n {
			byPath = append(byPath, paths(fmt.Sprintf("/v1/kind%d/{id}", i)))
			byHost = append(byHost, Route{Hosts: []string{fmt.Sprintf("t%d.example.com", i)}, Paths: []string{"/v1/kind/{id}"}})
		}
		run(fmt.Sprint("paths=", n), byPath, "example.com", fmt.Sprintf("/v1/kind%d/01ARZ3NDEKTSV4RR", n-1))
		run(fmt.Sprint("hosts=", n), byHost, fmt.Sprintf("t%d.example.com", n-1), "/v1/kind/01ARZ3NDEKTSV4RR")
	}
	run("no-paths", []Route{{Methods: []string{"GET"}}}, "h", "/v1/kind/01ARZ3NDEKTSV4RR")
	run("two-readings", siteRoutes, "h", "/public/../users/a%2Fb/keys")
	run("hostile-64kB", siteRoutes, "h", strings.Repeat("/a/%2e%2e;x//b/.", 4096))
}
