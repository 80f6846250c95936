package pace

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/client/dialect"
	"github.com/cupo/cupo/internal/client/pacer"
	"github.com/cupo/cupo/internal/core/rules"
)

// A sender makes the attempts at a request, each when the pacer allows it.
type sender struct {
	base   http.RoundTripper
	pacer  *pacer.Pacer
	reader *dialect.Reader
	advice *rules.Advice
	hook   reporter
}

var replies = sync.Pool{New: func() any { return new(dialect.Reply) }}

func (s *sender) RoundTrip(r *http.Request) (*http.Response, error) {
	once := s.advice.NeverRepeats(r)
	request := pacer.Request{HTTP: r, Request: dialect.ReadRequest(r), Repeatable: !once && idempotent(r) && replayable(r), Background: inBackground(r.Context())}
	call := s.pacer.NewCall(request)
	reply := replies.Get().(*dialect.Reply)
	defer replies.Put(reply)

	var sofar Error
	for next, used := r, 0; ; {
		if err := call.Wait(); err != nil {
			closeBody(next)
			return nil, sofar.because(err)
		}
		a := send(s.base, next, once)
		verdict := call.Done(reply, s.read(request.Request, a.response, reply))
		s.hook.verdict(r, &verdict)
		holds := call.Holds()
		if holds {
			a.atEnd(call.Release)
		}
		costs := call.CostPaths()
		if costs != nil && a.err == nil {
			settleCost(a.response, call, costs)
		}
		if sofar.Attempts++; !verdict.Uncounted {
			used++
		}

		var again bool
		switch {
		case a.err != nil:
			again = r.Context().Err() == nil && (a.unreachable && replayable(r) || !a.unsent && request.Repeatable)
		case verdict.Refused:
			again = request.Repeatable || replayable(r) && (reply.Meaning == dialect.Refused || reply.Harmless && !once)
		default:
			again = request.Repeatable && unknownOutcome(reply.Status) && reply.Meaning != dialect.RefusedForGood
		}
		if a.err == nil {
			if !again {
				if !holds && costs == nil { // the body has no more use for it
					call.Recycle()
				}
				return a.handOver(), nil
			}
			sofar.Response = buffer(a.response)
		}
		a.finish()
		sofar.Err, sofar.Reopens = a.err, verdict.Reopens
		sofar.MaybeExecuted = sofar.MaybeExecuted || !a.unsent && reply.Meaning != dialect.Refused
		if !again || used >= s.advice.Attempts {
			return nil, new(sofar)
		}

		if !verdict.Refused { // the pause after a refusal is the pacer's, and shared
			wait := max(backoff(used), reply.RetryAfter)
			if !s.accepts(r.Context(), wait) {
				return nil, new(sofar)
			}
			if err := s.sleep(r, wait); err != nil {
				return nil, sofar.because(err)
			}
		}
		var err error
		if next, err = rewind(r); err != nil {
			return nil, sofar.because(err)
		}
	}
}

// read sets reply to what resp means, and returns its header. resp may be nil.
func (s *sender) read(request dialect.Request, resp *http.Response, reply *dialect.Reply) http.Header {
	if resp == nil {
		*reply = dialect.Reply{}
		return nil
	}
	var body []byte
	if s.reader.NeedsBody(&request, resp) {
		body = peek(resp)
	}
	s.reader.Read(&request, resp, body, time.Now(), reply)
	return resp.Header
}

// because returns a copy of e with what ended the attempts.
func (e *Error) because(err error) *Error {
	final := *e
	if tooLong, ok := errors.AsType[*pacer.TooLongError](err); ok {
		final.Reopens, final.Err = tooLong.Until, nil
	} else {
		final.Reopens, final.Err = time.Time{}, err
	}
	return &final
}

// backoff returns the wait after a request's nth attempt. Jitter only adds.
func backoff(n int) time.Duration {
	wait := pacer.Backoff(n)
	return wait + rand.N(wait/10)
}

func (s *sender) accepts(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return wait <= s.advice.MaxWait && (!ok || wait < time.Until(deadline))
}

func (s *sender) sleep(r *http.Request, wait time.Duration) error {
	s.hook.waiting(r, time.Now().Add(wait))
	select {
	case <-time.After(wait):
		return nil
	case <-r.Context().Done():
		return r.Context().Err()
	}
}

// unknownOutcome reports whether status leaves open what became of the request.
func unknownOutcome(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

func idempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY", http.MethodPut, http.MethodDelete:
		return true
	default:
		return r.Header.Get("Idempotency-Key") != ""
	}
}
