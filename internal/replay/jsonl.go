package replay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/engine"
)

// Outside these years, a time plus the longest window overflows Unix nanoseconds.
const firstYear, lastYear = 1970, 2200

var errHeaderValue = errors.New("a header must be a string, a number or a list of them")

type jsonLine struct {
	Time            string     `json:"time"`
	IP              string     `json:"ip"`
	Method          string     `json:"method"`
	Path            string     `json:"path"`
	Headers         jsonHeader `json:"headers"`
	Status          int        `json:"status"`
	ResponseHeaders jsonHeader `json:"response_headers"`
}

// parseJSON reads one line of JSON Lines. Its errors never quote the line.
func parseJSON(text []byte) (*request, error) {
	line := jsonLine{Status: http.StatusOK}
	if err := json.Unmarshal(text, &line); err != nil {
		return nil, withoutText(err)
	}
	when, timeErr := time.Parse(time.RFC3339, line.Time)
	peer, isAddr := caller.ParseAddr(line.IP)
	switch {
	case line.Time == "":
		return nil, errors.New("time is missing")
	case timeErr != nil:
		return nil, errors.New("time is not RFC 3339, like 2027-03-01T10:00:00Z")
	case when.UTC().Year() < firstYear || when.UTC().Year() > lastYear:
		return nil, fmt.Errorf("time is not in the years %d to %d", firstYear, lastYear)
	case line.IP == "":
		return nil, errors.New("ip is missing")
	case !isAddr:
		return nil, errors.New("ip is not a client's address")
	case line.Status < 100 || line.Status > 599:
		return nil, errors.New("status is not from 100 to 599")
	}

	header := line.Headers.canonical()
	r := &request{time: when, status: line.Status, responseHeader: line.ResponseHeaders.canonical()}
	r.Request = engine.Request{
		Method: strings.ToUpper(cmp.Or(line.Method, http.MethodGet)),
		Host:   header.Get("Host"),
		Peer:   peer,
		Header: engine.CanonicalHeader(header),
	}
	return r, r.setTarget(cmp.Or(line.Path, "/"))
}

// setTarget takes the target of a request line, which may be a whole URL.
func (r *request) setTarget(target string) error {
	if strings.HasPrefix(target, "/") || target == "*" {
		r.Path, r.Query, _ = strings.Cut(target, "?")
		return nil
	}
	u, err := url.ParseRequestURI(target)
	if err != nil || u.Host == "" {
		return errors.New("path neither starts with / nor is a URL")
	}
	r.Host, r.Path, r.Query = u.Host, cmp.Or(u.EscapedPath(), "/"), u.RawQuery
	return nil
}

// withoutText rewords the errors of package json, which quote their input.
func withoutText(err error) error {
	if errors.Is(err, errHeaderValue) {
		return errHeaderValue
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		field, _, _ := strings.Cut(wrong.Field, ".")
		return fmt.Errorf("%s has the wrong type", field)
	}
	return errors.New("not a complete JSON object")
}

type jsonHeader map[string]headerValues

func (h jsonHeader) canonical() http.Header {
	header := make(http.Header, len(h))
	for _, name := range slices.Sorted(maps.Keys(h)) { // two spellings of a name join in one order
		for _, value := range h[name] {
			header.Add(name, value)
		}
	}
	return header
}

type headerValues []string

func (v *headerValues) UnmarshalJSON(text []byte) error {
	items := []json.RawMessage{text}
	if text[0] == '[' {
		items = nil
		if err := json.Unmarshal(text, &items); err != nil {
			return err
		}
	}
	for _, item := range items {
		switch item[0] {
		case '"':
			var value string
			if err := json.Unmarshal(item, &value); err != nil {
				return err
			}
			*v = append(*v, value)
		case 'n': // null is a header that was not sent
		case '{', '[', 't', 'f':
			return errHeaderValue
		default:
			*v = append(*v, string(item))
		}
	}
	return nil
}
