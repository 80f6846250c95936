package decide

import (
	"context"
	"net/http"
	"strings"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/internal/core/rules"
)

// auth answers forward authentication: 200 with the policy's headers, or what
// the client should get in place of the API's answer.
func (s *Service) auth(ctx context.Context, c *call) engine.Reply {
	reply, _ := s.decide(ctx, c, fromForwarded(c.header), false)
	return reply
}

// decide also reports whether the call was sound, and so the reply is about the client.
// A proxy that takes any 2xx to mean "pass" cannot be given the answer at usage_path: answers is false for it.
func (s *Service) decide(ctx context.Context, c *call, client original, answers bool) (reply engine.Reply, sound bool) {
	if !s.network.Trusts(c.peer) {
		return s.stranger(c.peer), false
	}
	needs := s.currentNeeds()
	if name := needs.missing(client, c.header); name != "" {
		s.mistakes.Report("the proxy must send one " + name + " header")
		return problem(http.StatusBadRequest, "The proxy must describe the request in one "+name+" header."), false
	}
	// A proxy forwards these as they are, so they cannot be dropped as the gateway drops them.
	if name := needs.misspelt(c.header); name != "" {
		return problem(http.StatusBadRequest, "The header "+name+" must be spelled exactly so."), true
	}
	path, query, ok := splitTarget(client.target)
	if !ok {
		return problem(http.StatusBadRequest, "The request's target is not a path."), true
	}
	c.request = engine.Request{
		Method: client.method, Host: client.host, Path: path, Query: query, Header: c.header,
		Peer: c.peer, ForAPI: !answers,
	}
	s.engine.Admit(ctx, &c.request, &c.exchange)
	c.exchange.LetStand()
	c.request = engine.Request{} // it holds the key
	reply = c.exchange.Render(nil)
	if reply.Status == 0 {
		reply.Status = http.StatusOK
		if len(c.header.Values("Origin")) > 0 {
			reply.Fields = exposed(reply.Fields)
		}
	}
	return reply, true
}

// isUsage tells the answer at usage_path from the 200 that lets a request pass.
func isUsage(reply engine.Reply) bool { return reply.Status == http.StatusOK && reply.Body != "" }

// exposed lets scripts read a success's fields, if the API lets them read its answer.
func exposed(fields []engine.Field) []engine.Field {
	if len(fields) == 0 {
		return fields
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return append(fields, engine.Field{Name: "Access-Control-Expose-Headers", Value: strings.Join(names, ", ")})
}

// only returns a header's value, unless it has none or several.
func only(h rules.Header, name string) string {
	if lines := h.Values(name); len(lines) == 1 {
		return lines[0]
	}
	return ""
}

// splitTarget refuses a fragment, which some APIs cut off and others keep.
func splitTarget(target string) (path, query string, ok bool) {
	path, query, _ = strings.Cut(target, "?")
	return path, query, target == "*" || strings.HasPrefix(path, "/") && !strings.Contains(target, "#")
}
