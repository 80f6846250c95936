package policy_test

import (
	"fmt"

	"github.com/cupo/cupo/policy"
)

func ExampleParse() {
	_, err := policy.Parse("api.yaml", []byte(`limits:
  minute:
    qouta: 60
    window: 1M
`))
	fmt.Println(err)
	// Output:
	// api.yaml:3:5: limits.minute: unknown field "qouta"; did you mean "quota"?
	// api.yaml:4:13: limits.minute.window: "1M" is ambiguous: write m for minutes, or 1mo for a month
}

func ExampleRouter_Match() {
	router := policy.NewRouter([]policy.Route{
		{Paths: []string{"/public/{rest...}"}, Exempt: true},
		{Paths: []string{"/users/{id}"}},
	})
	match := router.Match("GET", "api.example.com", "/public/../users/Ana")
	id, _ := match.Param("id")
	fmt.Println(match.Routes, id)
	// Output: [0 1] ana
}
