package policy

import (
	"net/url"
	"slices"
	"strings"
)

func (c *checker) checkAlertAt(list field, l *Limit) {
	set := len(l.AlertAt) > 0
	c.forbid(list, set && l.Algorithm == Concurrent, "does not go with algorithm concurrent, which has no window to alert once in")
	c.forbid(list, set && len(l.CountStatus) > 0, "does not go with count_status, whose count rises and falls with every request")
	for i, fraction := range l.AlertAt {
		if !(fraction > 0 && fraction <= 1) {
			c.fail(list.item(i), "must be above 0 and at most 100%%, such as 80%% or 0.8")
		} else if slices.Contains(l.AlertAt[:i], fraction) {
			c.fail(list.item(i), "is repeated")
		}
	}
}

// checkAlerts repeats neither field, since either may hold a secret.
func (c *checker) checkAlerts(at field) {
	alerts := c.policy.Alerts
	if alerts.URL == "" {
		if (alerts.SecretEnv != "" || c.written(at)) && !c.damaged[at] {
			c.failName(at, "needs url, to say where alerts are sent")
		}
	} else if u, err := url.Parse(alerts.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		c.fail(at.child("url"), "must be a URL such as https://example.com/hooks/cupo")
	}
	if name := alerts.SecretEnv; name != "" && (!isSpelledWith(name, "_") || strings.HasPrefix(name, "whsec_")) {
		c.fail(at.child("secret_env"), "must be only the name of an environment variable, such as CUPO_ALERT_SECRET, and not the secret")
	}
}
