package policy

import (
	"slices"
	"testing"
)

func TestAlertsAreRead(t *testing.T) {
	p, err := Parse("p.yaml", []byte(`
limits: {day: {quota: 10, window: 1d, alert_at: [0.5, 80%, 99.9 %, 100%]}}
alerts: {url: "https://example.com/hook", secret_env: HOOK_SECRET}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Limits[0].AlertAt; !slices.Equal(got, []float64{0.5, 0.8, 0.999, 1}) || p.Alerts != (Alerts{"https://example.com/hook", "HOOK_SECRET"}) {
		t.Errorf("got %v and %v", got, p.Alerts)
	}
}

func TestAlertRules(t *testing.T) {
	for fields, message := range map[string]string{
		"window: 1d, alert_at: 80%":                     "",
		"window: 1d, alert_at: [^80]":                   "write 80%",
		"window: 1d, alert_at: [^120%]":                 "at most 100%",
		"window: 1d, alert_at: [^0]":                    "above 0",
		"window: 1d, alert_at: [^most]":                 "such as 80% or 0.8",
		"window: 1d, alert_at: [80%, ^0.8]":             "repeated",
		"algorithm: concurrent, ^alert_at: 80%":         "concurrent",
		"window: 1d, count_status: 401, ^alert_at: 80%": "count_status",
	} {
		wantFault(t, "{limits: {a: {quota: 1, "+fields+"}}}", message)
	}
	for alerts, message := range map[string]string{
		"^alerts: {secret_env: S}":                           "needs url",
		"alerts: {url: ^example.com/hook}":                   "must be a URL",
		"alerts: {url: 'http://a', secret_env: ^$S}":         "only the name",
		"alerts: {url: 'http://a', secret_env: ^whsec_abcd}": "not the secret",
	} {
		wantFault(t, "{limits: {a: {quota: 1, window: 1d}}, "+alerts+"}", message)
	}
}
