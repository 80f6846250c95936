package dialect

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
)

const none = time.Duration(-1)

// headerOf reads lines like "Name: value", parted by "|".
func headerOf(lines string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	for line := range strings.SplitSeq(lines, "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			header.Set(name, value)
		}
	}
	return header
}

func post(target, header, body string) *http.Request {
	r, _ := http.NewRequest(http.MethodPost, "http://api.test"+target, strings.NewReader(body))
	r.Header = headerOf(header)
	return r
}

func read(reader *Reader, request Request, resp *http.Response, body string, now time.Time) (reply Reply) {
	var start []byte
	if reader.NeedsBody(&request, resp) {
		start = []byte(body)
	}
	reader.Read(&request, resp, start, now, &reply)
	return reply
}

type replyCase struct {
	status       int
	header, body string
	want         Meaning
	wait         time.Duration
}

func checkReplies(t *testing.T, reader *Reader, request Request, cases []replyCase) {
	t.Helper()
	for _, c := range cases {
		got := read(reader, request, &http.Response{StatusCode: c.status, Header: headerOf(c.header)}, c.body, time.Now())
		if got.Meaning != c.want || got.RetryAfter != c.wait {
			t.Errorf("%d %s %q: got meaning %d and wait %v, want %d and %v", c.status, c.header, c.body, got.Meaning, got.RetryAfter, c.want, c.wait)
		}
	}
}

var plain = NewReader(nil, rules.CompileAdvice(policy.Client{}))

func TestWhatAReplyMeans(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte(`{"code":"insufficient_quota"}`))
	w.Close()
	checkReplies(t, plain, Request{Model: "m", Input: 900, Output: 200}, []replyCase{
		{200, "X-RateLimit-Remaining: 0", "rate limit exceeded", Passed, none},
		{403, "", `{"message":"Resource not accessible by integration"}`, Passed, none},
		{403, "", `{"message":"Only admins may change rate limits"}`, Passed, none},
		{403, "Retry-After: 7", "", SeemsRefused, 7 * time.Second},
		{403, "", `{"message":"You have exceeded a secondary rate limit."}`, SeemsRefused, none},
		{403, "", `{"reason":"userRateLimitExceeded"}`, SeemsRefused, none},
		{409, "Retry-After: 7", "", Passed, 7 * time.Second},
		{503, "", "", Unavailable, none},

		{429, "", `{"code":"insufficient_quota"}`, RefusedForGood, none},
		{429, "Content-Encoding: gzip", zipped.String(), RefusedForGood, none},
		{429, "", `{"reason":"INSUFFICIENT_G1_CREDITS_BALANCE"}`, RefusedForGood, none},
		{429, "", `{"quotaId": "RequestsPerDayPerModel", "retryDelay": "10s"}`, RefusedForGood, none},
		{429, "", `{"quotaId": "RequestsPerDayPerModel", "retryDelay": "7200s"}`, Refused, 2 * time.Hour},
		{429, "", `{"quotaId": "RequestsPerMinutePerModel", "retryDelay": "10s"}`, Refused, 10 * time.Second},
		{429, "", "Monthly spending limit reached", RefusedForGood, none},
		{429, "", "Request too large for this model", RefusedForGood, none},
		{429, "X-RateLimit-Limit-Tokens: 1000|X-RateLimit-Remaining-Tokens: 1000", "", RefusedForGood, none},
		{429, "X-RateLimit-Limit-Tokens: 2000|X-RateLimit-Remaining-Tokens: 900", "", Refused, none},
		{429, "X-Should-Retry: false", "", RefusedForGood, none},
		{503, "Stripe-Should-Retry: false", "", RefusedForGood, none},
		{429, "X-Should-Retry: false|Retry-After: 9", "", Refused, 9 * time.Second},
		{429, "", "You exceeded your current quota, please check your plan and billing details.", Refused, none},

		{429, "", `{"retryDelay": "2.25s"}`, Refused, 2250 * time.Millisecond},
		{429, "", `{"message":"Please retry in 26.5s.","retryDelay":"26s"}`, Refused, 26500 * time.Millisecond},
		{429, "", `{"retry_after":64.5}`, Refused, 64500 * time.Millisecond},
		{429, "", `{"retry_after_ms":900}`, Refused, 900 * time.Millisecond},
		{429, "", `{"retryAfter":"2027-01-04T10:00:00Z"}`, Refused, none},
		{429, "", "Please try again in 6m1.5s.", Refused, 361500 * time.Millisecond},
		{429, "", "Please try again in 20ms.", Refused, 20 * time.Millisecond},
		{429, "", "Request was throttled. Expected available in 2 seconds.", Refused, 2 * time.Second},
		{429, "", "Retry after 2 minutes", Refused, 2 * time.Minute},
		{429, "X-RateLimit-Reset: 3", "", Refused, 3 * time.Second},
		{429, `RateLimit: "api";t=4`, "", Refused, 4 * time.Second},
	})
}

func TestAPolicyThatRefusesWith403StillPassesPermissionErrors(t *testing.T) {
	p := policy.ByAddress(policy.PerMinute(1))
	p.Reject = policy.Reject{Status: 403, Body: "Come back in ${retry_after} s."}
	checkReplies(t, NewReader(rules.Compile(p), plain.advice), Request{}, []replyCase{
		{403, "", "Admins only.", Passed, none},
		{403, "", "Come back in 5 s.", Refused, none},
		{403, "Retry-After: 5", "", Refused, 5 * time.Second},
		{403, "X-RateLimit-Remaining: 0", "", SeemsRefused, none},
		{429, "", "", Passed, none},
	})
}

func TestListedRefusalsComeFirst(t *testing.T) {
	advice := rules.CompileAdvice(policy.Client{Refusals: []policy.Refusal{
		{Status: policy.Statuses{400}, Body: "Throttling"},
		{Status: policy.Statuses{2}, Header: "x-busy"},
		{Status: policy.Statuses{429}, Header: "X-Reason", Value: "suspended", ForGood: true},
	}})
	checkReplies(t, NewReader(nil, advice), Request{}, []replyCase{
		{400, "", `{"__type":"ThrottlingException"}`, Refused, none},
		{400, "", `{"__type":"ValidationException"}`, Passed, none},
		{200, "X-Busy: 1", "", Refused, none},
		{200, "", "Throttling", Passed, none},
		{429, "X-Reason: account suspended", "", RefusedForGood, none},
		{429, "X-Reason: rate", "", Refused, none},
	})
}

func TestGraphQL(t *testing.T) {
	const throttled = `"errors":[{"extensions":{"code":"THROTTLED"}}]`
	const cost = `"extensions":{"cost":{"requestedQueryCost":110,"throttleStatus":{"maximumAvailable":1000,"currentlyAvailable":10,"restoreRate":50}}}`
	checkReplies(t, plain, Request{Operation: Query}, []replyCase{
		{200, "", "{" + throttled + "," + cost + "}", SeemsRefused, 2 * time.Second},
		{200, "", `{"errors":[{"type":"RATE_LIMITED"}]}`, SeemsRefused, none},
		{200, "", `{"errors":[{"type":"NOT_FOUND"}]}`, Passed, none},
		{200, "", `{"errors":[{"extensions":{"code":"429"}}]}`, SeemsRefused, none},
		{200, "", `{"data":{"title":"THROTTLED: rate limit exceeded"},` + cost + "}", Passed, none},
	})
	for data, harmless := range map[string]bool{"": true, `"data":null,`: false, `"data":{"a":1},`: false} {
		got := read(plain, Request{Operation: Mutation}, &http.Response{StatusCode: 200, Header: headerOf("")}, "{"+data+throttled+"}", time.Now())
		if got.Meaning != SeemsRefused || got.Harmless != harmless {
			t.Errorf("a mutation with %s: got %+v", data, got)
		}
	}
}

func TestTheRefusalsOfEveryDialect(t *testing.T) {
	var cases []struct {
		Name, Body string
		Now        time.Time
		Status     int
		Headers    [][2]string
		Expect     struct{ Limited bool }
		Config     *struct {
			Statuses []int `json:"limit_statuses"`
		}
	}
	data, err := os.ReadFile("../../core/wire/testdata/dialects.json")
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		reader, header := plain, http.Header{}
		if c.Config != nil {
			p := policy.ByAddress(policy.PerMinute(1))
			p.Reject.Status = c.Config.Statuses[0]
			reader = NewReader(rules.Compile(p), plain.advice)
		}
		for _, line := range c.Headers {
			header.Add(line[0], line[1])
		}
		got := read(reader, Request{}, &http.Response{StatusCode: c.Status, Header: header}, c.Body, c.Now).Meaning
		if (got == Refused || got == SeemsRefused) != c.Expect.Limited {
			t.Errorf("%s: got meaning %d", c.Name, got)
		}
	}
}

func TestWhatARequestShows(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       Request
	}{
		{"/chat", `{"model":"big","max_tokens":300}`, Request{Model: "big", Input: 8, Output: 300}},
		{"/models/flash-2:generate", `{"generationConfig":{"maxOutputTokens":9}}`, Request{Model: "flash-2", Input: 10, Output: 9}},
		{"/cars", `{"model":{"id":3}}`, Request{}},
		{"/search", `{"query":"query about cats"}`, Request{}},
		{"/api", `{"query":"# a note\nquery Q { a }"}`, Request{Operation: Query}},
		{"/api", `{"query":"query Q { a } mutation M { b }"}`, Request{Operation: Mutation}},
		{"/graphql", `{"extensions":{"persistedQuery":{}}}`, Request{Operation: Mutation}},
	} {
		if got := ReadRequest(post(c.path, "", c.body)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.body, got, c.want)
		}
	}
}

func TestCredentials(t *testing.T) {
	// In each, changing WHO makes another caller, and changing ONCE does not.
	for _, c := range [][2]string{
		{"/", "Authorization: Bearer WHO|Idempotency-Key: ONCE"},
		{"/", "X-Shopify-Access-Token: WHO|X-Csrf-Token: ONCE|Sec-WebSocket-Key: ONCE"},
		{"/", "Authorization: shared|Acme-Apikey: WHO"},
		{"/", `Authorization: OAuth oauth_consumer_key="c", oauth_nonce="ONCE", oauth_token="WHO", oauth_signature="ONCE"`},
		{"/", "Authorization: AWS4-HMAC-SHA256 Credential=WHO/ONCE/eu/s3/aws4_request, SignedHeaders=host, Signature=ONCE"},
		{"/", `Authorization: Digest username="WHO", realm="r", nonce="ONCE", response="ONCE"`},
		{"/?api_key=WHO&page_token=ONCE&sort_key=ONCE", ""},
	} {
		as := func(who, once string) *http.Request {
			fill := strings.NewReplacer("WHO", who, "ONCE", once).Replace
			return post(fill(c[0]), fill(c[1]), "")
		}
		if id := Credential(as("a", "1")); id != Credential(as("a", "2")) || id == Credential(as("b", "1")) {
			t.Errorf("%s is not told apart by WHO alone", c)
		}
	}
}
