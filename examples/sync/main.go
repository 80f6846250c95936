// Sync copies an API's readings to a file, and on each later run fetches only
// what is new. From the repository's root:
//
//	cupo serve examples/minute-and-day.yaml --demo &
//	API_KEY=demo-key go run ./examples/sync
//
// Nothing here sleeps or retries: the transport does.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
)

func main() {
	base := flag.String("api", "http://127.0.0.1:8080", "the API's base URL")
	policyPath := flag.String("policy", "examples/minute-and-day.yaml", "the API's policy")
	path := flag.String("file", "readings.json", "where the readings and cursors are kept")
	days := flag.Int("days", 35, "how far back the first run goes")
	flag.Parse()

	p, err := policy.Load(*policyPath)
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: pace.New(pace.WithPolicy(p))}
	source := api{client, *base, os.Getenv("API_KEY")}
	added, err := synchronize(context.Background(), source, *path, time.Now().AddDate(0, 0, -*days))
	fmt.Println(added, "new readings in", *path)
	if err != nil {
		log.Fatal(err) // the next run goes on from the last whole range
	}
}
