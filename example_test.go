package cupo_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/event"
	"github.com/cupo/cupo/policy"
)

func Example() {
	lim, err := cupo.Load("examples/middleware/policy.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	handler := lim.Middleware(mux) // give this to http.ListenAndServe

	for range 4 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 2
	// 200 1
	// 200 0
	// 429 0
}

// A limiter needs no file.
func ExampleNew() {
	lim, err := cupo.New(policy.ByKey("Authorization", policy.PerMinute(60), policy.PerDay(10_000)))
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	w := httptest.NewRecorder()
	lim.Middleware(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	// Output: "minute";q=60;w=60, "day";q=10000;w=86400
}

func ExampleLimiter_Allow() {
	emails := policy.Limit{Name: "emails", Quota: 2, Window: policy.Every(time.Hour), Algorithm: policy.Anchored}
	lim, err := cupo.New(&policy.Policy{Limits: []policy.Limit{emails}})
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	for range 3 {
		switch d, err := lim.Allow(context.Background(), "customer-42"); {
		case err != nil:
			fmt.Println("the store failed:", err)
		case d.Allowed:
			fmt.Println("sent;", d.Remaining, "left")
		default:
			fmt.Println("try again in", d.RetryAfter.Round(time.Minute))
		}
	}
	// Output:
	// sent; 1 left
	// sent; 0 left
	// try again in 1h0m0s
}

// A bucket with a burst of one spaces work evenly, here a millisecond apart.
func ExampleLimiter_Wait() {
	jobs := policy.Limit{Name: "jobs", Quota: 1000, Window: policy.Every(time.Second), Algorithm: policy.Bucket, Burst: 1}
	lim, err := cupo.New(&policy.Policy{Limits: []policy.Limit{jobs}})
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	for job := range 3 {
		if _, err := lim.Wait(context.Background(), "importer"); err != nil {
			fmt.Println("gave up:", err)
			return
		}
		fmt.Println("job", job)
	}
	// Output:
	// job 0
	// job 1
	// job 2
}

// The application authenticates a request first, and the limiter reads the result.
func ExampleWithIdentity() {
	type account struct{ id, plan string }
	type accountKey struct{}

	lim, err := cupo.New(&policy.Policy{
		Limits: []policy.Limit{policy.PerMinute(60)},
		Plans:  map[string]policy.Quotas{"pro": {"minute": 600}},
	}, cupo.WithIdentity(func(r *http.Request) (id, plan string) {
		a, _ := r.Context().Value(accountKey{}).(account)
		return a.id, a.plan
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	handler := lim.Middleware(http.NotFoundHandler())
	for _, a := range []account{{"ana", "pro"}, {"ben", ""}} {
		w, ctx := httptest.NewRecorder(), context.WithValue(context.Background(), accountKey{}, a)
		handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/", nil))
		fmt.Println(a.id, w.Header().Get("X-RateLimit-Limit"))
	}
	// Output:
	// ana 600
	// ben 60
}

// A raise applies at once, and the caller keeps its usage so far.
func ExampleLimiter_SetOverride() {
	lim, err := cupo.New(policy.ByKey("Authorization", policy.PerDay(2)))
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	ctx := context.Background()
	if _, err := lim.AllowN(ctx, "ana's key", 2); err != nil {
		log.Print(err)
		return
	}
	raise := cupo.Override{Quotas: policy.Quotas{"day": 10}, Expires: time.Now().Add(time.Hour), Note: "ticket 4711"}
	if err := lim.SetOverride(ctx, "ana's key", raise); err != nil {
		log.Print(err)
		return
	}
	usage, err := lim.Usage(ctx, "ana's key")
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(usage[0].Used, "of", usage[0].Quota)
	// Output: 2 of 10
}

// A hook hears of alerts, with or without a webhook.
func ExampleWithHook() {
	day := policy.PerDay(10)
	day.AlertAt = []float64{0.8}
	lim, err := cupo.New(policy.ByKey("Authorization", day), cupo.WithHook(func(e event.Event) {
		if e.Kind == event.Alerted {
			fmt.Println(e.Caller, "is running out of", e.Limit)
		}
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close() // waits for pending alerts

	for range 10 {
		if _, err := lim.Allow(context.Background(), "k"); err != nil {
			log.Print(err)
			return
		}
	}
	// Output: sha256:8254c329a92850f6d539dd376f4816 is running out of day
}
