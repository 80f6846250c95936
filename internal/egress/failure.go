package egress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cupo/cupo/internal/server"
	"github.com/cupo/cupo/pace"
)

// executedHeader tells a client whether it is safe to send the request again.
const executedHeader = "Cupo-Maybe-Executed"

const brokenBody = "The request's body did not arrive whole."

// explain returns the answer to a request that pace gave up on.
func (p *proxy) explain(err error) *http.Response {
	failure, ok := errors.AsType[*pace.Error](err)
	if !ok {
		failure = &pace.Error{Err: err, MaybeExecuted: true}
	}
	stopping, clientsFault := errors.Is(err, context.Canceled) && p.patience.Err() != nil, errors.Is(err, server.ErrUpload)
	if failure.Err != nil && !stopping && !clientsFault {
		p.failures.Report(failure.Error())
	}
	var res *http.Response
	switch {
	case stopping:
		res = problemOf(failure, http.StatusServiceUnavailable, "The proxy is stopping.").response()
	case clientsFault:
		res = problemOf(failure, http.StatusBadRequest, brokenBody).response()
	case !failure.Reopens.IsZero():
		seconds := max(1, (time.Until(failure.Reopens)+time.Second-1)/time.Second)
		res = problemOf(failure, http.StatusTooManyRequests, "The API's rate limit does not allow the request yet.").response()
		res.Header.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	case failure.Err == nil && failure.Response != nil:
		res = failure.Response
	case ok && failure.Attempts == 0: // nothing else fails before the first attempt
		res = problemOf(failure, http.StatusServiceUnavailable, "The store of the shared budget failed.").response()
	default:
		res = problemOf(failure, http.StatusBadGateway, "The API gave no answer.").response()
	}
	res.Header.Set(executedHeader, strconv.FormatBool(failure.MaybeExecuted))
	return res
}

// A problem is an answer of the proxy's own, in the form of RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

const problemType = "application/problem+json"

func problemOf(failure *pace.Error, status int, detail string) problem {
	if failure.MaybeExecuted {
		detail += " An attempt may have been executed."
	}
	return problem{Status: status, Detail: detail}
}

func (p problem) encode() []byte {
	p.Title = http.StatusText(p.Status)
	body, _ := json.Marshal(p) // strings and a number cannot fail
	return append(body, '\n')
}

func (p problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.encode())
}

func (p problem) response() *http.Response {
	body := p.encode()
	return &http.Response{
		StatusCode:    p.Status,
		Header:        http.Header{"Content-Type": {problemType}, "Content-Length": {strconv.Itoa(len(body))}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
	}
}
