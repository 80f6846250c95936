package sdks

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/cupo/cupo/internal/testkit/standin"
	"github.com/cupo/cupo/pace"
)

// An api is a transport that leads to a stand-in, on the virtual clock.
type api struct {
	http.Handler
	refused atomic.Int64
}

func (a *api) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	a.ServeHTTP(w, r)
	if w.Header().Get(standin.RefusedHeader) != "" {
		a.refused.Add(1)
	}
	time.Sleep(50 * time.Millisecond)
	return w.Result(), nil
}

// failures has 16 callers each call so many times, and counts the errors.
func failures(each int, call func() error) int64 {
	var failed atomic.Int64
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			for range each {
				if call() != nil {
					failed.Add(1)
				}
			}
		})
	}
	all.Wait()
	return failed.Load()
}

func TestGoGitHubLosesNothingWithItsOwnCheckOff(t *testing.T) {
	for _, checkOff := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			options := []github.ClientOptionsFunc{github.WithTransport(pace.New(pace.WithBase(&api{Handler: standin.GitHub()}))), github.WithAuthToken("made-up")}
			if checkOff {
				options = append(options, github.WithDisableRateLimitCheck())
			}
			client, err := github.NewClient(options...)
			if err != nil {
				t.Fatal(err)
			}
			search := func() error {
				_, _, err := client.Search.Issues(t.Context(), "cats", nil)
				return err
			}
			var lost int64
			for range 40 { // a lone caller is sure to see 0 remaining, which trips the check
				if search() != nil {
					lost++
				}
			}
			lost += failures(6, search) + failures(30, func() error { // past the secondary limit
				_, err := client.Issues.Lock(t.Context(), "acme", "shop", 7, github.LockIssueRequest{})
				return err
			})
			if (lost == 0) != checkOff {
				t.Errorf("with the check off: %v, %d were lost", checkOff, lost)
			}
		})
	}
}

func TestTheOpenAISDKIsPacedByTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{Handler: standin.OpenAI()}
		client := openai.NewClient(
			option.WithHTTPClient(&http.Client{Transport: pace.New(pace.WithBase(a))}), option.WithMaxRetries(0),
			option.WithBaseURL("https://api.test/v1"), option.WithAPIKey("made-up"))
		ask := func(model string, words int) error {
			_, err := client.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{
				Model: model, MaxTokens: openai.Int(200), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(strings.Repeat("word ", words))},
			})
			return err
		}
		if lost := failures(10, func() error { return ask("small", 500) }); lost > 0 || a.refused.Load() > 0 {
			t.Errorf("%d were lost, and %d refused", lost, a.refused.Load())
		}

		start := time.Now()
		for code, err := range map[string]error{"insufficient_quota": ask("unpaid", 1), "rate_limit_exceeded": ask("small", 100_000)} {
			if e, ok := errors.AsType[*openai.Error](err); !ok || e.Code != code || time.Since(start) > time.Second {
				t.Errorf("got %v after %v, want the API's own %s at once", err, time.Since(start), code)
			}
		}
	})
}
