package dialect

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/core/wire"
)

// MaxBody is how much of a reply's body is looked at.
const MaxBody = 64 << 10

// decompress undoes the encodings that the standard library has. A proxy's clients ask for them themselves.
func decompress(header http.Header, body []byte) []byte {
	var r io.Reader
	var err error
	switch header.Get("Content-Encoding") {
	case "gzip":
		r, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		r, err = zlib.NewReader(bytes.NewReader(body))
	default:
		return body
	}
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, MaxBody)) // the start of a body ends early
	return text
}

var (
	// "retryDelay": "2.25s", "retry_after": 64.57, "retry_after_ms": 900
	waitField = regexp.MustCompile(`(?i)"retry[_-]?(?:after|delay|in)[_-]?(ms|seconds|secs)?"\s*:\s*"?([\d.]+)([\d.hms]*)\b["\s,}]`)
	// Please try again in 6m0s. Retry after 20 seconds.
	waitSentence = regexp.MustCompile(`(?i)(?:try again|retry|available|resets) (?:in|after) ()([\d.]+) ?(milliseconds?|seconds?|minutes?|hours?|[hms](?:[\d.hms]*[hms])?)\b`)

	waitUnits = map[string]string{"": "s", "sec": "s", "second": "s", "millisecond": "ms", "minute": "m", "hour": "h"}
)

// waitIn returns the longest wait that a body asks for, or -1. Some give it twice, once rounded down.
func waitIn(body []byte) time.Duration {
	longest := time.Duration(-1)
	for _, pattern := range [...]*regexp.Regexp{waitField, waitSentence} {
		if match := pattern.FindSubmatch(body); match != nil {
			unit := strings.ToLower(cmp.Or(string(match[3]), string(match[1])))
			unit = cmp.Or(waitUnits[strings.TrimSuffix(unit, "s")], unit)
			if wait, err := time.ParseDuration(string(match[2]) + unit); err == nil {
				longest = max(longest, wait)
			}
		}
	}
	return longest
}

// A graphQLAnswer is what a GraphQL response says of limits. It is zero if the body is none, or too long.
type graphQLAnswer struct {
	Data   json.RawMessage
	Errors []struct {
		Type, Message string
		Extensions    struct{ Code string }
	}
	Extensions struct {
		Cost struct {
			RequestedQueryCost float64
			ThrottleStatus     struct{ MaximumAvailable, CurrentlyAvailable, RestoreRate float64 }
		}
	}
}

func readGraphQL(body []byte) (a graphQLAnswer) {
	_ = json.Unmarshal(body, &a) // a field of another type is left out, and the rest are still read
	return a
}

// withoutData reports whether execution never began. A null says that it did.
func (a *graphQLAnswer) withoutData() bool { return len(a.Errors) > 0 && a.Data == nil }

var throttledCode = regexp.MustCompile(`(?i)^(throttled|rate_?limit(ed|_exceeded)?|too_many_requests|429)$`)

func (a *graphQLAnswer) throttled() bool {
	for _, e := range a.Errors {
		if throttledCode.MatchString(cmp.Or(e.Extensions.Code, e.Type, e.Message)) || a.Data == nil && namesLimit.MatchString(e.Message) {
			return true
		}
	}
	return false
}

// appendQuota adds the bucket of points that the answer describes, if it does.
func (a *graphQLAnswer) appendQuota(quotas []wire.Quota) []wire.Quota {
	const most = 1e15
	s := a.Extensions.Cost.ThrottleStatus
	if s.RestoreRate <= 0 || s.MaximumAvailable < 1 || s.MaximumAvailable > most {
		return quotas
	}
	left := min(max(s.CurrentlyAvailable, 0), s.MaximumAvailable)
	return append(quotas, wire.Quota{
		Name: "cost", Limit: int64(s.MaximumAvailable), Remaining: int64(left), Tokens: true, Refills: true,
		Cost: int64(min(max(a.Extensions.Cost.RequestedQueryCost, 0), s.MaximumAvailable)), Reset: a.timeToRestore(s.MaximumAvailable - left),
	})
}

// wait returns when the query's cost will be there, or -1.
func (a *graphQLAnswer) wait() time.Duration {
	cost := a.Extensions.Cost
	if lack := cost.RequestedQueryCost - cost.ThrottleStatus.CurrentlyAvailable; lack > 0 && cost.ThrottleStatus.RestoreRate > 0 {
		return a.timeToRestore(lack)
	}
	return -1
}

func (a *graphQLAnswer) timeToRestore(points float64) time.Duration {
	const mostSeconds = 1e9
	return time.Duration(min(points/a.Extensions.Cost.ThrottleStatus.RestoreRate, mostSeconds) * float64(time.Second))
}
