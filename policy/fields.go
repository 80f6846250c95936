package policy

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// These tables are the file's whole vocabulary. They only read: what makes a
// value right or wrong is in the checker, which policies written in Go share.

var policyFields = fields[Policy]{
	"name":         func(p *Policy, v value) { p.Name = v.text() },
	"key":          func(p *Policy, v value) { p.Key = keyFields.read(v) },
	"limits":       func(p *Policy, v value) { p.Limits = v.limits() },
	"routes":       func(p *Policy, v value) { p.Routes = listOf(v, routeFields.read) },
	"plans":        func(p *Policy, v value) { p.Plans = mapOf(v, value.quotas) },
	"callers":      func(p *Policy, v value) { p.Callers = mapOf(v, callerFields.read) },
	"headers":      func(p *Policy, v value) { p.Headers = v.headers() },
	"reject":       func(p *Policy, v value) { p.Reject = rejectFields.read(v) },
	"cors_origins": func(p *Policy, v value) { p.CORSOrigins = v.texts() },
	"alerts":       func(p *Policy, v value) { p.Alerts = alertsFields.read(v) },
	"client":       func(p *Policy, v value) { p.Client = clientFields.read(v) },
	"docs":         func(p *Policy, v value) { p.Docs = docsFields.read(v) },
}

var keyFields = fields[Key]{
	"header":         func(k *Key, v value) { k.Header = v.text() },
	"query":          func(k *Key, v value) { k.Query = v.text() },
	"cookie":         func(k *Key, v value) { k.Cookie = v.text() },
	"invalid_status": func(k *Key, v value) { k.InvalidStatus = listOf(v, value.status) },
}

var limitFields = fields[Limit]{
	"quota":          func(l *Limit, v value) { l.Quota = v.integer() },
	"window":         func(l *Limit, v value) { l.Window = v.window() },
	"algorithm":      func(l *Limit, v value) { l.Algorithm = v.algorithm() },
	"timezone":       func(l *Limit, v value) { l.Timezone = v.timezone() },
	"burst":          func(l *Limit, v value) { l.Burst = v.integer() },
	"per":            func(l *Limit, v value) { l.Per = listOf(v, textAs[Per]) },
	"count_rejected": func(l *Limit, v value) { l.CountRejected = v.boolean() },
	"count_status":   func(l *Limit, v value) { l.CountStatus = listOf(v, value.status) },
	"refund_status":  func(l *Limit, v value) { l.RefundStatus = listOf(v, value.status) },
	"blocks":         func(l *Limit, v value) { l.BlocksCounted = v.choice("value", "all", "counted") == 1 },
	"cost_from":      func(l *Limit, v value) { l.CostFrom = v.text() },
	"shadow":         func(l *Limit, v value) { l.Shadow = v.boolean() },
	"alert_at":       func(l *Limit, v value) { l.AlertAt = listOf(v, value.fraction) },
	"description":    func(l *Limit, v value) { l.Description = v.prose() },
}

var routeFields = fields[Route]{
	"methods": func(r *Route, v value) { r.Methods = listOf(v, value.method) },
	"paths":   func(r *Route, v value) { r.Paths = v.texts() },
	"hosts":   func(r *Route, v value) { r.Hosts = v.texts() },
	"limits":  func(r *Route, v value) { r.Limits = v.texts() },
	"cost":    func(r *Route, v value) { r.Cost = v.integer() },
	"exempt":  func(r *Route, v value) { r.Exempt = v.boolean() },
}

var callerFields = fields[Caller]{
	"plan":   func(c *Caller, v value) { c.Plan = v.text() },
	"quotas": func(c *Caller, v value) { c.Quotas = v.quotas() },
	"exempt": func(c *Caller, v value) { c.Exempt = v.boolean() },
}

var rejectFields = fields[Reject]{
	"status":       func(r *Reject, v value) { r.Status = v.smallInteger() },
	"retry_after":  func(r *Reject, v value) { r.OmitRetryAfter = !v.boolean() },
	"content_type": func(r *Reject, v value) { r.ContentType = v.text() },
	"body":         func(r *Reject, v value) { r.Body = v.text() },
}

var alertsFields = fields[Alerts]{
	"url":        func(a *Alerts, v value) { a.URL = v.text() },
	"secret_env": func(a *Alerts, v value) { a.SecretEnv = v.text() },
}

var clientFields = fields[Client]{
	"share":        func(c *Client, v value) { c.Share = v.decimal() },
	"spread":       func(c *Client, v value) { c.Spread = v.boolean() },
	"concurrency":  func(c *Client, v value) { c.Concurrency = v.smallInteger() },
	"jitter":       func(c *Client, v value) { c.Jitter = new(v.duration()) },
	"attempts":     func(c *Client, v value) { c.Attempts = v.smallInteger() },
	"max_wait":     func(c *Client, v value) { c.MaxWait = new(v.duration()) },
	"never_repeat": func(c *Client, v value) { c.NeverRepeat = v.texts() },
	"cache":        func(c *Client, v value) { c.Cache = listOf(v, cacheFields.read) },
}

var cacheFields = fields[Cache]{
	"paths": func(c *Cache, v value) { c.Paths = v.texts() },
	"ttl":   func(c *Cache, v value) { c.TTL = v.duration() },
}

var docsFields = fields[Docs]{
	"title":   func(d *Docs, v value) { d.Title = v.prose() },
	"contact": func(d *Docs, v value) { d.Contact = v.prose() },
	"advice":  func(d *Docs, v value) { d.Advice = listOf(v, value.prose) },
}

func (v value) prose() Text {
	if v.node.Kind == yaml.MappingNode {
		return mapOf(v, value.text)
	}
	return Text{"": v.text()}
}

func (v value) limits() (limits []Limit) {
	for name, member := range v.members {
		limit := limitFields.read(member)
		limit.Name = name
		// Only a file can leave a quota out: in Go, zero refuses everything.
		if quota := member.at.child("quota"); !v.report.written(quota) {
			v.report.fail(quota, "is required")
		}
		limits = append(limits, limit)
	}
	return limits
}

func (v value) headers() (h Headers) {
	if v.node.Kind != yaml.MappingNode {
		return Headers{Presets: listOf(v, textAs[Preset])}
	}
	for name, member := range v.members {
		h.Templates = append(h.Templates, Header{name, member.text()})
	}
	return h
}

func (v value) quotas() Quotas { return mapOf(v, value.integer) }

func (v value) method() string { return strings.ToUpper(v.text()) }

func textAs[T ~string](v value) T { return T(v.text()) }
