package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

type api struct {
	client    *http.Client
	base, key string
}

type reading struct {
	Time     time.Time `json:"time"`
	DeviceID int       `json:"device_id"`
	Litres   int       `json:"litres"`
}

// readings returns every page of the readings that start in [from, to).
func (a api) readings(ctx context.Context, resolution string, from, to time.Time) (all []reading, _ error) {
	query := url.Values{
		"resolution": {resolution},
		"from":       {from.UTC().Format(time.RFC3339Nano)},
		"to":         {to.UTC().Format(time.RFC3339Nano)},
		"per_page":   {"1000"},
	}
	for address := a.base + "/readings?" + query.Encode(); address != ""; {
		rows, next, err := a.page(ctx, address)
		if err != nil {
			return nil, err
		}
		all, address = append(all, rows...), next
	}
	return all, nil
}

var nextLink = regexp.MustCompile(`<([^>]*)>; rel="next"`)

func (a api) page(ctx context.Context, address string) (rows []reading, next string, _ error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, "", err
	}
	r.Header.Set("Authorization", a.key)
	res, err := a.client.Do(r)
	if err != nil {
		return nil, "", err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, "", fmt.Errorf("GET %s: %s", address, res.Status)
	}
	if link := nextLink.FindStringSubmatch(res.Header.Get("Link")); link != nil {
		target, err := r.URL.Parse(link[1])
		if err != nil {
			return nil, "", err
		}
		next = target.String()
	}
	var body struct{ Data []reading }
	err = json.NewDecoder(res.Body).Decode(&body)
	return body.Data, next, err
}
