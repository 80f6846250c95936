package pace_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()

	client := &http.Client{Transport: pace.New()}
	resp, err := client.Get(api.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 200 OK
}

func ExampleWithHook() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Limit", "60")
		w.Header().Set("X-RateLimit-Remaining", "4")
	}))
	defer api.Close()

	client := &http.Client{Transport: pace.New(
		pace.WithPolicy(policy.ByKey("Authorization", policy.PerMinute(60))),
		pace.WithHook(func(e pace.Event) {
			fmt.Printf("%s: %d of %d left this %s\n", e.Kind, e.Remaining, e.Limit, e.Quota)
		}),
	)}
	if resp, err := client.Get(api.URL); err == nil {
		resp.Body.Close()
	}
	// Output: low: 4 of 60 left this minute
}

func ExampleError() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7200")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer api.Close()

	client := &http.Client{Transport: pace.New(), Timeout: time.Minute}
	_, err := client.Post(api.URL, "", nil)
	if e, ok := errors.AsType[*pace.Error](err); ok && !e.MaybeExecuted {
		fmt.Println("send it again in", time.Until(e.Reopens).Round(time.Minute))
	}
	// Output: send it again in 2h0m0s
}
