package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

const (
	streamPath   = "/v1/chat/completions"
	streamEvents = 500
	streamEvent  = `data: {"id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"chat.completion.chunk","created":1741569952,"model":"big-model-2026-08-06",` +
		`"service_tier":"default","system_fingerprint":"fp_44709d6fcb","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null}` + "\n\n"
	usageEvent = `data: {"choices":[],"usage":{"prompt_tokens":250,"completion_tokens":500,"total_tokens":750}}` + "\n\n"
)

// meteringRows weigh the gateway's CPU time for an LLM stream, with and without a limit on its tokens.
func meteringRows() []row {
	counting := func(name, costFrom string) proxy {
		return proxy{name, func(s *site) process {
			return s.serveCupo("limits: {day: {quota: 1_000_000_000_000, window: 1d" + costFrom + "}}")
		}}
	}
	tokens, requests := counting("cupo", ", cost_from: llm.total"), counting("cupo without", "")
	return []row{
		{"Metering, a stream of 500 events, one at a time", "µs", timesFaster(0.8), streamsThrough(true, tokens, requests)},
		{"Metering, a stream of 500 events, all at once", "µs", goal{}, streamsThrough(false, tokens, requests)},
	}
}

// streamsThrough has a client take one stream after another. If stepwise, the API sends
// each event only when the client has the last, so a delayed event would stop the run.
func streamsThrough(stepwise bool, proxies ...proxy) (all []contender) {
	for _, p := range proxies {
		all = append(all, contender{p.name, func() (trial, error) {
			return onHost(func(h *host) (trial, error) { return startStreams(h, p, stepwise), nil })
		}})
	}
	return all
}

func startStreams(h *host, p proxy, stepwise bool) trial {
	var received chan struct{}
	if stepwise {
		received = make(chan struct{}, 1)
	}
	api := httptest.NewServer(streamingAPI(received))
	h.Cleanup(api.Close)
	s := &site{host: h, path: streamPath, dir: h.TempDir(), upstream: api.Listener.Addr().String()}
	s.address = s.freeAddress()
	s.writeCertificate()
	s.proxy = p.start(s)
	s.awaitListener(s.address)
	return trial{func(turn time.Duration) (sample, error) { return s.cpuPerStream(turn, received) }, func() {}}
}

func streamingAPI(received chan struct{}) http.HandlerFunc {
	whole := strings.Repeat(streamEvent, streamEvents)
	return func(w http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		if received == nil {
			fmt.Fprint(w, whole)
		}
		for i := 0; received != nil && i < streamEvents; i++ {
			fmt.Fprint(w, streamEvent)
			w.(http.Flusher).Flush()
			select {
			case <-received:
			case <-r.Context().Done():
				return
			}
		}
		if bytes.Contains(asked, []byte("include_usage")) {
			fmt.Fprint(w, usageEvent)
		}
	}
}

func (s *site) cpuPerStream(turn time.Duration, received chan struct{}) (sample, error) {
	before, err := s.proxy.cpuTime()
	streams := 0
	for end := time.Now().Add(max(turn, time.Second)); err == nil && time.Now().Before(end); streams++ {
		err = s.takeStream(received)
	}
	after, unread := s.proxy.cpuTime()
	return sample{float64((after - before).Microseconds()) / float64(streams), noAllocs}, errors.Join(err, unread)
}

func (s *site) takeStream(received chan struct{}) error {
	question := `{"model":"big-model","stream":true,"max_tokens":500,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 200) + `"}]}`
	client := http.Client{Timeout: 30 * time.Second}
	r, err := http.NewRequest(http.MethodPost, s.url(), strings.NewReader(question))
	if err != nil {
		return err
	}
	r.Header = http.Header{"Content-Type": {"application/json"}, "X-Api-Key": {"streamer"}}
	res, err := client.Do(r)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	events, lines := 0, bufio.NewScanner(res.Body)
	for lines.Scan() {
		if len(lines.Bytes()) > 0 {
			continue
		}
		if events++; received != nil && events <= streamEvents {
			received <- struct{}{}
		}
	}
	if events != streamEvents {
		return errors.Join(fmt.Errorf("the client got %d events", events), lines.Err())
	}
	return nil
}
