package standin

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"
)

// Vendors imitate public APIs. Each job is several times what its quota holds at once.
var Vendors = []API{
	{Name: "GitHub, search", New: GitHub, Request: gets("/search/issues?q=%d"), Job: 150, GivesReset: true},
	{Name: "GitHub, secondary", New: GitHub, Request: func(base string, i int) *http.Request {
		return request(http.MethodPut, fmt.Sprint(base, "/repos/acme/shop/issues/", i, "/lock"), "", "Authorization")
	}, Job: 1800, Within: 180, GivesReset: true},
	{Name: "OpenAI", New: OpenAI, Request: Prompts("/v1/chat/completions", "Authorization", 640), Job: 400, Within: 60, Slow: true, GivesReset: true},
	{Name: "Anthropic", New: Anthropic, Request: Prompts("/v1/messages", "X-Api-Key", 640), Job: 200, Within: 20, Slow: true, GivesReset: true},
	{Name: "Anthropic, large max_tokens", New: Anthropic, Request: func(base string, i int) *http.Request {
		return request(http.MethodPost, base+"/v1/messages", `{"model":"small","max_tokens":8000,"messages":[`+message(i, 200)+`]}`, "X-Api-Key")
	}, Job: 150, Within: 18, Together: 18, Slow: true, GivesReset: true},
	{Name: "Anthropic, cached prompts", New: Anthropic, Request: func(base string, i int) *http.Request {
		system := `{"type":"text","text":"` + strings.Repeat("rule ", 2000) + `","cache_control":{"type":"ephemeral"}}`
		return request(http.MethodPost, base+"/v1/messages", `{"model":"small","max_tokens":100,"system":[`+system+`],"messages":[`+message(i, 200)+`]}`, "X-Api-Key")
	}, Job: 150, Within: 40, Slow: true, GivesReset: true},
	{Name: "Gemini", New: Gemini, Request: Prompts("/v1beta/models/flash-2:generateContent", "X-Goog-Api-Key", 640), Job: 150, Slow: true, GivesReset: true},
	{Name: "Stripe", New: Stripe, Request: func(base string, _ int) *http.Request {
		return request(http.MethodPost, base+"/v1/customers", "", "Authorization")
	}, Job: 1000},
	{Name: "Slack", New: Slack, Request: gets("/api/conversations.info?channel=C%d"), Job: 500, GivesReset: true},
	{Name: "Discord", New: Discord, Request: func(base string, i int) *http.Request {
		return request(http.MethodPost, fmt.Sprint(base, "/api/v10/channels/", 100+i%4, "/messages"), `{"content":"hello"}`, "Authorization")
	}, Job: 200, GivesReset: true},
	{Name: "Shopify, REST", New: Shopify, Request: func(base string, _ int) *http.Request {
		return request(http.MethodPost, base+"/admin/api/2026-10/products.json", "{}", "X-Shopify-Access-Token")
	}, Job: 200},
	{Name: "Shopify, GraphQL", New: Shopify, Request: func(base string, _ int) *http.Request {
		return request(http.MethodPost, base+"/admin/api/2026-10/graphql.json", `{"query":"{ products(first: 50) { nodes { id } } }"}`, "X-Shopify-Access-Token")
	}, Job: 200, Together: 1000 / 52, GivesReset: true},
}

// GitHub follows docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api:
// 5,000 an hour, 30 searches a minute, and a secondary limit of 900 points a
// minute, where a write is 5. The secondary limit is assumed to be a window.
func GitHub() http.Handler {
	primary := map[bool]*window{false: {size: 5000, length: time.Hour}, true: {size: 30, length: time.Minute}}
	secondary := map[bool]*window{false: {size: 900, length: time.Minute}, true: {size: 900 / 5, length: time.Minute}}
	return serially(func(w http.ResponseWriter, r *http.Request) {
		isSearch := strings.HasPrefix(r.URL.Path, "/search/")
		quota, points := primary[isSearch], secondary[r.Method != http.MethodGet]
		calm := points.take()
		fits := calm && quota.take()
		set(w, "X-RateLimit-Limit", quota.size)
		set(w, "X-RateLimit-Remaining", quota.left())
		set(w, "X-RateLimit-Used", quota.used)
		set(w, "X-RateLimit-Reset", quota.resetAt())
		set(w, "X-RateLimit-Resource", map[bool]string{false: "core", true: "search"}[isSearch])
		switch {
		case !calm:
			set(w, "Retry-After", math.Ceil(points.seconds()))
			refuse(w, 403, `{"message":"You have exceeded a secondary rate limit.","documentation_url":"https://docs.github.com/rest#secondary-rate-limits"}`)
		case !fits:
			points.used--
			refuse(w, 403, `{"message":"API rate limit exceeded for user ID 1."}`)
		default:
			answer(w, 200, "{}")
		}
	})
}

// Prompts makes requests of 80 words and up to so many more, each for up to 200 tokens.
func Prompts(path, keyHeader string, more int) func(string, int) *http.Request {
	return func(base string, i int) *http.Request {
		return request(http.MethodPost, base+path, `{"model":"small","max_tokens":200,"messages":[`+message(i, more)+`]}`, keyHeader)
	}
}

func message(i, more int) string {
	return `{"role":"user","content":"` + strings.Repeat("word ", 80+i*271%(more+1)) + `"}`
}

// readPrompt counts 3.5 bytes to a token, so that the usual estimate of 4 is too low.
// A system prompt is taken to be cached, and is left out.
func readPrompt(r *http.Request) (model string, input, output float64) {
	var prompt struct {
		Model     string
		System    json.RawMessage
		MaxTokens float64 `json:"max_tokens"`
	}
	text, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(text, &prompt) // anything else is an empty prompt
	return prompt.Model, math.Ceil(float64(len(text)-len(prompt.System)) / 3.5), prompt.MaxTokens
}

// OpenAI follows platform.openai.com/docs/guides/rate-limits: requests and tokens a
// minute for each model, whose resets say when they are whole again. The model
// "unpaid" has no credit.
func OpenAI() http.Handler {
	models := map[string]map[string]*bucket{}
	return serially(func(w http.ResponseWriter, r *http.Request) {
		model, input, output := readPrompt(r)
		if model == "unpaid" {
			refuse(w, 429, `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota","code":"insufficient_quota"}}`)
			return
		}
		if models[model] == nil {
			models[model] = map[string]*bucket{"requests": perMinute(500), "tokens": perMinute(60_000)}
		}
		requests, tokens := models[model]["requests"], models[model]["tokens"]
		wait := max(requests.until(1), tokens.until(input+output))
		fits := wait == 0 && requests.take(1) && tokens.take(input+output)
		for unit, b := range models[model] {
			set(w, "X-RateLimit-Limit-"+unit, int(b.size))
			set(w, "X-RateLimit-Remaining-"+unit, int(b.left()))
			set(w, "X-RateLimit-Reset-"+unit, b.until(b.size))
		}
		const failure = `{"error":{"message":"%s","type":"tokens","code":"rate_limit_exceeded"}}`
		switch {
		case input+output > tokens.size:
			refuse(w, 429, failure, "Request too large for this model on tokens per min (TPM).")
		case !fits:
			refuse(w, 429, failure, fmt.Sprintf("Rate limit reached on tokens per min (TPM). Please try again in %v.", wait))
		default:
			answer(w, 200, `{"object":"chat.completion","choices":[{"message":{"role":"assistant","content":"Hello."}}]}`)
		}
	})
}

// Anthropic follows platform.claude.com/docs/en/api/rate-limits: buckets of requests, of
// input tokens that were not cached, and of output tokens as they are written, whatever
// max_tokens is. Counts of tokens are rounded to the nearest thousand, and resets in RFC 3339
// say when they are full again. It is assumed that a request needs only some output left,
// and that the headers for all tokens show the two buckets' sum and their earlier reset.
func Anthropic() http.Handler {
	buckets := map[string]*bucket{"requests": perMinute(50), "input-tokens": perMinute(20_000), "output-tokens": perMinute(8000)}
	var owed float64 // the last answer, which was written after its header had left
	return serially(func(w http.ResponseWriter, r *http.Request) {
		_, input, most := readPrompt(r)
		buckets["output-tokens"].used, owed = buckets["output-tokens"].used+owed, 0
		costs := map[string]float64{"requests": 1, "input-tokens": input, "output-tokens": 1}
		var wait time.Duration
		for unit, b := range buckets {
			wait = max(wait, b.until(costs[unit]))
		}
		if wait == 0 {
			owed = min(most, 50+math.Mod(input*37, 700))
		}
		for unit, b := range buckets {
			if wait == 0 {
				b.take(costs[unit])
			}
		}
		show := func(unit string, size, left float64, full time.Duration) {
			if left = max(left, 0); unit != "requests" {
				left = math.Round(left/1000) * 1000
			}
			set(w, "Anthropic-RateLimit-"+unit+"-Limit", int(size))
			set(w, "Anthropic-RateLimit-"+unit+"-Remaining", int(left))
			set(w, "Anthropic-RateLimit-"+unit+"-Reset", time.Now().Add(full+time.Second-1).UTC().Format(time.RFC3339))
		}
		for unit, b := range buckets {
			show(unit, b.size, b.left(), b.until(b.size))
		}
		in, out := buckets["input-tokens"], buckets["output-tokens"]
		show("tokens", in.size+out.size, in.left()+out.left(), min(in.until(in.size), out.until(out.size)))
		if wait > 0 {
			set(w, "Retry-After", math.Ceil(wait.Seconds()))
			refuse(w, 429, `{"type":"error","error":{"type":"rate_limit_error","message":"Rate limit exceeded."}}`)
		}
	})
}

// Gemini follows ai.google.dev/gemini-api/docs/rate-limits, and the answers in the
// tests of Google's gemini-cli: requests a minute for each model, and the wait in the
// body, exact in the message and rounded down in google.rpc.RetryInfo. It is assumed
// that the minute is a window, and that no header tells of it.
func Gemini() http.Handler {
	of := windows(15, time.Minute)
	return serially(func(w http.ResponseWriter, r *http.Request) {
		if quota := of(r.URL.Path); !quota.take() {
			refuse(w, 429, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED",
				"message":"You exceeded your current quota, please check your plan and billing details.\nPlease retry in %.9fs.","details":[
				{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"GenerateRequestsPerMinutePerProjectPerModel","quotaValue":"15"}]},
				{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%ds"}]}}`, quota.seconds(), int(quota.seconds()))
		}
	})
}

// Stripe follows stripe.com/docs/rate-limits: 25 operations within any second in test mode, and no word on when to retry.
func Stripe() http.Handler {
	var admitted [25]time.Time
	oldest := 0
	return serially(func(w http.ResponseWriter, _ *http.Request) {
		if time.Since(admitted[oldest]) < time.Second {
			set(w, "Stripe-Rate-Limited-Reason", "global-rate")
			refuse(w, 429, `{"error":{"code":"rate_limit","type":"invalid_request_error"}}`)
			return
		}
		admitted[oldest], oldest = time.Now(), (oldest+1)%len(admitted)
	})
}

// Slack follows docs.slack.dev/apis/web-api/rate-limits: 50 a minute for each
// method of tier 3, and only Retry-After. The minute is assumed to be a window.
func Slack() http.Handler {
	of := windows(50, time.Minute)
	return serially(func(w http.ResponseWriter, r *http.Request) {
		if quota := of(r.URL.Path); !quota.take() {
			set(w, "Retry-After", math.Ceil(quota.seconds()))
			refuse(w, 429, `{"ok":false,"error":"ratelimited"}`)
		}
	})
}

// Discord follows discord.com/developers/docs/topics/rate-limits: a window for
// each channel, all under one bucket's name.
func Discord() http.Handler {
	of := windows(5, 5*time.Second)
	return serially(func(w http.ResponseWriter, r *http.Request) {
		quota := of(r.URL.Path)
		fits := quota.take()
		left := math.Ceil(quota.seconds()*1000) / 1000
		set(w, "X-RateLimit-Limit", quota.size)
		set(w, "X-RateLimit-Remaining", quota.left())
		set(w, "X-RateLimit-Reset", fmt.Sprintf("%.3f", float64(quota.end.UnixMilli())/1000))
		set(w, "X-RateLimit-Reset-After", left)
		set(w, "X-RateLimit-Bucket", "7c1f09ab")
		if !fits {
			set(w, "Retry-After", math.Ceil(left))
			set(w, "X-RateLimit-Scope", "user")
			refuse(w, 429, `{"message":"You are being rate limited.","retry_after":%v,"global":false}`, left)
		}
	})
}

// Shopify follows shopify.dev/docs/api/usage/limits for the standard plan, and its own
// SDKs' tests: a bucket of 40 that leaks 2 a second, shown as used/size, and for GraphQL
// one of 1,000 points that regains 100. A query must fit at its worst cost, and is charged
// its real one. That a throttled query gets a 200 with this body is as its users report.
func Shopify() http.Handler {
	calls, points := &bucket{size: 40, rate: 2}, &bucket{size: 1000, rate: 100}
	return serially(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/graphql.json") {
			fits := calls.take(1)
			if set(w, "X-Shopify-Shop-Api-Call-Limit", fmt.Sprint(math.Ceil(calls.used), "/40")); !fits {
				set(w, "Retry-After", "2.0")
				refuse(w, 429, `{"errors":"Exceeded 2 calls per second for api client."}`)
			}
			return
		}
		const body = `{%s,"extensions":{"cost":{"requestedQueryCost":52,"actualQueryCost":%s,"throttleStatus":{"maximumAvailable":1000.0,"currentlyAvailable":%d,"restoreRate":100.0}}}}`
		if points.left() >= 52 && points.take(30) {
			answer(w, 200, body, `"data":{"products":{"nodes":[]}}`, "30", int(points.left()))
		} else {
			refuse(w, 200, body, `"errors":[{"message":"Throttled","extensions":{"code":"THROTTLED"}}]`, "null", int(points.left()))
		}
	})
}
