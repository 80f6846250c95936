package dialect

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/internal/core/wire"
)

// A Meaning is what a reply says of its request.
type Meaning uint8

// The meanings.
const (
	// Passed says that the reply is not about a limit, though it may be an error.
	Passed Meaning = iota
	// Refused says that the request was not executed, and may pass later.
	Refused
	// SeemsRefused is Refused where that is only inferred, so the request may have been executed.
	SeemsRefused
	// RefusedForGood says that waiting does not help.
	RefusedForGood
	// Unavailable is a 503. Only the replies around it tell throttling from an outage.
	Unavailable
)

// A Reply is a response as far as limits are concerned. The zero Status means that none came.
type Reply struct {
	Status  int
	Meaning Meaning
	// Report's RetryAfter, in a refusal, may come from the body or from a lone reset.
	wire.Report
	// Global says that a refusal is of all the credential's requests, whatever their path.
	Global bool
	// Harmless says that GraphQL's own rules make the request safe to send again.
	Harmless bool
}

// A Reader reads one API's replies. It is safe for concurrent use.
type Reader struct {
	headers *wire.Reader
	advice  *rules.Advice
	refusal *rules.Refusal // nil without a policy
}

// NewReader returns a reader that knows a policy's rules, which may be nil.
func NewReader(r *rules.Rules, advice *rules.Advice) *Reader {
	if r == nil {
		return &Reader{headers: wire.NewReader(nil), advice: advice}
	}
	return &Reader{headers: wire.NewReader(r.Templates()), advice: advice, refusal: &r.Refusal}
}

// NeedsBody reports whether the meaning of resp may depend on its body.
func (r *Reader) NeedsBody(request *Request, resp *http.Response) bool {
	status := resp.StatusCode
	mayTell := status == http.StatusForbidden || status == http.StatusTooManyRequests || r.advice.NeedsBody(status) ||
		request.Operation != NotGraphQL && strings.Contains(resp.Header.Get("Content-Type"), "json")
	return mayTell && status != http.StatusSwitchingProtocols && !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
}

// Read replaces into with what resp says. body is the start of its body, if NeedsBody asked for it.
func (r *Reader) Read(request *Request, resp *http.Response, body []byte, now time.Time, into *Reply) {
	*into = Reply{Status: resp.StatusCode, Report: into.Report}
	r.headers.Read(resp.Header, now, &into.Report)
	if into.Status < http.StatusBadRequest && body == nil && !r.advice.ListsRefusals() {
		return
	}
	e := evidence{Reply: into, reader: r, request: request, header: resp.Header, body: decompress(resp.Header, body)}
	if request.Operation != NotGraphQL {
		e.graphQL = readGraphQL(e.body)
		into.Quotas = e.graphQL.appendQuota(into.Quotas)
		into.Harmless = request.Operation == Query || e.graphQL.withoutData()
	}
	e.listed, e.listedForGood = r.advice.Refuses(into.Status, resp.Header, e.body)
	if at := slices.IndexFunc(shapes, func(s shape) bool { return s.matches(&e) }); at >= 0 {
		into.Meaning = shapes[at].meaning
	}
	if into.Meaning == Refused || into.Meaning == SeemsRefused {
		into.RetryAfter = e.wait()
		into.Global = resp.Header.Get("X-Ratelimit-Global") == "true" || resp.Header.Get("X-Ratelimit-Scope") == "global"
	}
}

// A shape is one way in which APIs refuse.
type shape struct {
	meaning Meaning
	matches func(*evidence) bool
}

// shapes decides what every reply means. The first that matches wins, and with none the request passed.
var shapes = []shape{
	// What the policy's client section lists.
	{RefusedForGood, func(e *evidence) bool { return e.listedForGood }},
	{Refused, func(e *evidence) bool { return e.listed }},

	// Waiting does not help, unless the API says for how long.
	{RefusedForGood, func(e *evidence) bool { return e.RetryAfter < 0 && e.Status >= 400 && e.forbidsRetry() }},
	{RefusedForGood, func(e *evidence) bool { return e.RetryAfter < 0 && e.is(403, 429) && hopeless.Match(e.body) }},
	{RefusedForGood, func(e *evidence) bool { return e.RetryAfter < 0 && e.is(429) && e.outgrowsQuota() }},
	// A spent day may come with the wait of a minute's quota, which would not help.
	{RefusedForGood, func(e *evidence) bool {
		return e.RetryAfter < 0 && e.is(429) && namesDay.Match(e.body) && e.wait() <= time.Minute
	}},

	// A policy names the one status of its refusals. A 403 may still be about permissions.
	{Refused, func(e *evidence) bool {
		return e.isPolicyStatus() && (!e.is(403) || e.RetryAfter >= 0 || e.hasPolicyBody())
	}},
	{SeemsRefused, func(e *evidence) bool { return e.isPolicyStatus() && (e.spent() || namesLimit.Match(e.body)) }},
	{SeemsRefused, func(e *evidence) bool { return e.Status < 429 && e.graphQL.throttled() }},
	{Passed, func(e *evidence) bool { return e.reader.refusal != nil }},

	{Refused, func(e *evidence) bool { return e.is(429) }},
	{SeemsRefused, func(e *evidence) bool { return e.is(403, 409) && e.spent() }},
	{SeemsRefused, func(e *evidence) bool { return e.is(403) && (e.RetryAfter >= 0 || namesLimit.Match(e.body)) }},
	{Unavailable, func(e *evidence) bool { return e.is(503) }},
}

var (
	// hopeless finds a lack of credit, or a request that no wait makes room for. It
	// leaves out "check your plan and billing details", which is also said of a spent minute.
	hopeless   = regexp.MustCompile(`(?i)insufficient[ _-]?(\w+_)?(quota|credit|balance|funds)|credit balance|out of credit|spend(ing)?[ _-]?(limit|cap)|billing_(hard_limit|not_active)|request (is )?too large`)
	namesDay   = regexp.MustCompile(`"(quotaId|quota_limit)"\s*:\s*"[^"]*(PerDay|Daily)`)
	namesLimit = regexp.MustCompile(`(?i)rate[ _-]?limit(ed|[ _-]?(exceeded|reached|error))|(exceed|reach|hit|secondary)[\w ]{0,40}rate[ _-]?limit|rate[ _-]?limit[\w ]{0,40}(exceeded|reached)|too many requests|abuse detection|quota-exceeded|throttled`)
)

// evidence is all that shapes go by.
type evidence struct {
	*Reply
	reader                *Reader
	request               *Request
	header                http.Header
	body                  []byte
	graphQL               graphQLAnswer
	listed, listedForGood bool
}

func (e *evidence) is(statuses ...int) bool { return slices.Contains(statuses, e.Status) }

func (e *evidence) isPolicyStatus() bool {
	return e.reader.refusal != nil && e.Status == e.reader.refusal.Status
}

// hasPolicyBody reports whether the body has all the fixed text of the policy's refusal.
func (e *evidence) hasPolicyBody() bool {
	template := e.reader.refusal.Body
	if template == nil {
		return bytes.Contains(e.body, []byte("#quota-exceeded"))
	}
	return !slices.ContainsFunc(template, func(p wire.Part) bool { return !bytes.Contains(e.body, []byte(p.Text)) })
}

func (e *evidence) spent() bool {
	return slices.ContainsFunc(e.Quotas, func(q wire.Quota) bool { return q.Remaining == 0 })
}

func (e *evidence) forbidsRetry() bool {
	for name, lines := range e.header {
		if strings.HasSuffix(name, "Should-Retry") && slices.Contains(lines, "false") {
			return true
		}
	}
	return false
}

// outgrowsQuota reports whether the request seems larger than a quota that is whole, and still refused it.
func (e *evidence) outgrowsQuota() bool {
	return slices.ContainsFunc(e.Quotas, func(q wire.Quota) bool {
		return q.Tokens && q.Limit > 0 && q.Remaining >= q.Limit && e.request.Tokens(q.Name) > q.Limit
	})
}

// wait returns how long a refusal asks the client to wait, or -1.
func (e *evidence) wait() time.Duration {
	if e.RetryAfter >= 0 {
		return e.RetryAfter
	}
	for _, wait := range [...]time.Duration{e.graphQL.wait(), waitIn(e.body)} {
		if wait >= 0 {
			return wait
		}
	}
	return e.LoneReset
}
