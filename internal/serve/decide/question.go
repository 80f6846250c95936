package decide

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/policy"
)

// A question is the body of a check. It has either Caller or Request, or only an Account.
type question struct {
	Caller  string       `json:"caller"`
	Plan    string       `json:"plan"`
	Request *description `json:"request"`
	Cost    *int64       `json:"cost"`
	// Account is read apart, since its errors say more than errShape.
	Account json.RawMessage `json:"account"`
	account *account.Account
	Peek    bool `json:"peek"`
	metering
}

// A description is an HTTP request that a program has received.
type description struct {
	Method  string           `json:"method"`
	Path    string           `json:"path"`
	Host    string           `json:"host"`
	IP      string           `json:"ip"`
	Headers map[string]lines `json:"headers"`
	Body    *string          `json:"body"`
}

// lines is a header's value: a string, or a list if it came more than once.
type lines []string

func (l *lines) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(l))
	}
	*l = make(lines, 1)
	return json.Unmarshal(data, &(*l)[0])
}

// errShape stands for the decoder's errors, which quote the input and so perhaps a key.
var errShape = errors.New("want one JSON object with only these fields: caller and plan (strings), " +
	"or request (the strings method, path, host, ip and body, and the object headers); account (an object); cost (an integer); costs (integers by limit); " +
	"peek and reserve (booleans); or settle (a string) with costs, status (an integer), headers and answer")

func (q *question) parse(body []byte, p *policy.Policy) error {
	*q = question{}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if decoder.Decode(q) != nil || len(bytes.TrimLeft(body[decoder.InputOffset():], " \t\r\n")) > 0 {
		return errShape
	}
	if q.Account != nil {
		if err := json.Unmarshal(q.Account, &q.account); err != nil {
			return err
		}
	}
	q.Caller = caller.TrimKey(q.Caller)
	_, planExists := p.Plans[q.Plan]
	switch {
	case q.Settle != "":
		return q.checkMetering(p)
	case q.Caller != "" && q.Request != nil, q.Caller == "" && q.Request == nil && q.account == nil:
		return errors.New("give either caller or request")
	case q.Cost != nil && (*q.Cost < 1 || *q.Cost > policy.MaxQuota):
		return errors.New("cost must be from 1 to 2^50")
	case q.Plan != "" && (q.Request != nil || !planExists):
		return errors.New("plan must be one of the policy's, and goes only with caller")
	default:
		return q.checkMetering(p)
	}
}

// cost returns zero if none is given.
func (q *question) cost() int64 { return *cmp.Or(q.Cost, new(int64)) }

// request takes the address as final: addressHeader is not believed.
func (d *description) request(addressHeader string) (*engine.Request, error) {
	path, query, isPath := splitTarget(d.Path)
	address, isAddress := caller.ParseAddr(d.IP)
	if d.Method == "" || !isPath || !isAddress {
		return nil, errors.New("a request needs a method, a path that starts with a slash and has no fragment, and the client's address as ip")
	}
	header := canonical(d.Headers)
	delete(header, addressHeader)
	r := &engine.Request{Peer: address, Method: d.Method, Host: cmp.Or(d.Host, only(header, "Host")), Path: path, Query: query, Header: header}
	if d.Body != nil {
		r.Body, r.Length = strings.NewReader(*d.Body), int64(len(*d.Body))
	}
	return r, nil
}
