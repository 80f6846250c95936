package pace_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo/cupo/pace"
)

// A tokenBucket refills in a minute, and can be overdrawn.
type tokenBucket struct {
	unit       string
	size, used float64
	at         time.Time
	mu         sync.Mutex
}

// spend adds to what is used, and returns the sum. The lock must be held.
func (b *tokenBucket) spend(n float64) float64 {
	b.used, b.at = max(b.used-time.Since(b.at).Minutes()*b.size, 0)+n, time.Now()
	return b.used
}

// chargeAfter spends n later, as the end of a stream does.
func (b *tokenBucket) chargeAfter(wait time.Duration, n float64) {
	time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spend(n)
	})
}

// admit answers a request that needs so much room, and is charged so much before its header leaves.
func (b *tokenBucket) admit(w http.ResponseWriter, need, charge float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	short := b.spend(0) + need - b.size
	if short <= 0 {
		b.spend(charge)
	}
	name, full := "Anthropic-Ratelimit-"+b.unit, time.Duration(b.used/b.size*float64(time.Minute))
	w.Header().Set(name+"-Limit", fmt.Sprint(b.size))
	w.Header().Set(name+"-Remaining", fmt.Sprint(int(max(b.size-b.used, 0))))
	w.Header().Set(name+"-Reset", time.Now().Add(full+time.Second-1).UTC().Format(time.RFC3339))
	if short > 0 {
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(short/b.size*60)))
		w.WriteHeader(http.StatusTooManyRequests)
	}
	return short <= 0
}

// prompts has some callers send one body so many times between them. None may be lost.
func prompts(t *testing.T, a *api, callers, times int, body string) {
	client := a.client()
	var sent atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for sent.Add(1) <= int64(times) {
				expect(t, client, 200, "POST /v1/messages "+body, "Content-Type: application/json")
			}
		})
	}
	all.Wait()
	equal(t, "answers", a.answered(200), times)
}

func cachedPrompt(tokens int) string {
	return `{"model":"m","max_tokens":100,"system":[{"text":"` + strings.Repeat("the ", tokens) + `","cache_control":{"type":"ephemeral"}}]}`
}

func TestAPromptThatIsPaidForOnceHoldsNobody(t *testing.T) {
	for _, tokens := range []int{10_000, 20_000, 26_000, 45_000} {
		for _, callers := range []int{1, 16} {
			bubble(t, fmt.Sprint(tokens, " tokens, ", callers, " callers"), func(t *testing.T) {
				b := &tokenBucket{unit: "Input-Tokens", size: 50_000}
				var cached atomic.Bool
				a := serve(func(w http.ResponseWriter, _ *http.Request) {
					cost := 20.0
					if !cached.Swap(true) {
						cost += float64(tokens)
					}
					b.admit(w, cost, cost)
					time.Sleep(200 * time.Millisecond)
				})
				prompts(t, a, callers, 6*callers, cachedPrompt(tokens))
				if a.answered(429) > 0 || a.elapsed() > 2*time.Second {
					t.Errorf("six rounds of 0.22 s took %v, with %d refusals", a.elapsed(), a.answered(429))
				}
			})
		}
	}
}

func TestAPromptThatIsNeverCachedCostsOneRefusal(t *testing.T) {
	for _, callers := range []int{1, 4} {
		bubble(t, fmt.Sprint(callers, " callers"), func(t *testing.T) {
			b := &tokenBucket{unit: "Input-Tokens", size: 50_000}
			a := serve(func(w http.ResponseWriter, _ *http.Request) { b.admit(w, 30_000, 30_000) })
			prompts(t, a, callers, 8, cachedPrompt(30_000))
			const ideal = (8*30_000 - 50_000) * time.Minute / 50_000
			if a.answered(429) > 1 || a.elapsed() > ideal*11/10 {
				t.Errorf("took %v against %v, with %d refusals", a.elapsed(), ideal, a.answered(429))
			}
		})
	}
}

func TestAnOverdrawnBucketIsStillABucket(t *testing.T) {
	for writing := 10 * time.Millisecond; writing < 400*time.Millisecond; writing += 20 * time.Millisecond {
		bubble(t, fmt.Sprint("answers take ", writing), func(t *testing.T) {
			b := &tokenBucket{unit: "Output-Tokens", size: 12_000}
			a := serve(func(w http.ResponseWriter, _ *http.Request) {
				if b.admit(w, 1, 0) { // a stream is charged after its header
					b.chargeAfter(writing, 200)
				}
			})
			prompts(t, a, 16, 200, `{"model":"m","max_tokens":8192}`)
			equal(t, "warnings of sharing", len(a.reported(pace.Shared)), 0)
			const ideal = (200*200 - 12_000) * time.Minute / 12_000
			if a.elapsed() > ideal*11/10 {
				t.Errorf("took %v against %v, with %d refusals", a.elapsed(), ideal, a.answered(429))
			}
		})
	}
}

func TestALowEstimateIsCorrectedBeforeTheBucketIsEmpty(t *testing.T) {
	for _, answering := range []time.Duration{0, 30 * time.Millisecond, 100 * time.Millisecond, time.Second} {
		bubble(t, fmt.Sprint("answers take ", answering), func(t *testing.T) {
			b := &tokenBucket{unit: "Input-Tokens", size: 80_000}
			a := serve(func(w http.ResponseWriter, _ *http.Request) {
				b.admit(w, 1201, 1201) // a fifth over the estimate
				time.Sleep(answering)
			})
			prompts(t, a, 16, 100, `{"model":"m","max_tokens":100,"messages":"`+strings.Repeat("the ", 1000)+`"}`)
			equal(t, "refusals", a.answered(429), 0)
		})
	}
}

func TestADebtThatGrowsLosesNoRequest(t *testing.T) {
	bubble(t, "for a while", func(t *testing.T) {
		b := &tokenBucket{unit: "Output-Tokens", size: 12_000, used: 12_200, at: time.Now()}
		a := serve(func(w http.ResponseWriter, _ *http.Request) { b.admit(w, 1, 0) })
		for i := range 20 { // streams end one by one
			b.chargeAfter(time.Duration(i)*time.Second, 200)
		}
		prompts(t, a, 1, 1, `{"model":"m","max_tokens":10}`)
		if a.answered(429) < 4 {
			t.Errorf("%d refusals would not have used up the attempts", a.answered(429))
		}
	})
	bubble(t, "for ever", func(t *testing.T) {
		a := serve(func(w http.ResponseWriter, _ *http.Request) {
			b := &tokenBucket{unit: "Output-Tokens", size: 12_000, used: 12_200, at: time.Now()}
			b.admit(w, 1, 0)
		})
		e := givesUp(t.Context(), t, a.client(), `POST /v1/messages {"model":"m"}`, "Content-Type: application/json")
		if most := 5*time.Minute + 3*time.Minute; a.elapsed() > most { // max_wait, and the attempts after it
			t.Errorf("got %v only after %v", e, a.elapsed())
		}
	})
}
