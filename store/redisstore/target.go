package redisstore

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// A target is the Redis that a URL names, and how to talk to it.
type target struct{ option rueidis.ClientOption }

var parameters = []string{"addr", "master_set", "sentinel_username", "sentinel_password", "ca", "cert", "key"}

// errURL repeats nothing, since any part of a malformed URL may be the password.
var errURL = errors.New("a Redis URL is redis[s]://[user:password@]host[:port][/db], with punctuation in the password percent-encoded, and takes only the parameters " + strings.Join(parameters, ", "))

func parseTarget(text string, timeout time.Duration) (*target, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" || u.Fragment != "" {
		return nil, errURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errURL
	}
	for name := range query {
		if !slices.Contains(parameters, name) {
			return nil, errURL
		}
	}
	option, err := rueidis.ParseURL(text)
	if err != nil {
		return nil, errURL
	}
	if u.Scheme == "rediss" {
		if option.TLSConfig, err = loadTLS(query); err != nil {
			return nil, err
		}
	} else if query.Has("ca") || query.Has("cert") || query.Has("key") {
		return nil, errors.New("ca, cert and key need a rediss:// URL")
	}

	option.DisableRetry = true // a charge whose reply was lost may have been made
	option.DisableCache = true
	// Decisions are batched already. Without rueidis's own pipelining, the
	// goroutine that sends a batch reads the reply itself.
	option.DisableAutoPipelining = true
	option.ReadBufferEachConn, option.WriteBufferEachConn = 32<<10, 32<<10
	option.ConnWriteTimeout = timeout // which rueidis also sets on reads
	option.Dialer.Timeout = 2 * timeout
	option.DialCtxFn = dialPatiently(timeout)
	option.ClusterOption.MaxMovedRedirections = 8
	option.Sentinel.Username, option.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	option.Sentinel.Dialer, option.Sentinel.TLSConfig = option.Dialer, option.TLSConfig
	return &target{option}, nil
}

func loadTLS(query url.Values) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := query.Get("ca"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("reading the Redis URL's ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("reading the Redis URL's ca: %s holds no certificate", file)
		}
	}
	if query.Has("cert") || query.Has("key") {
		pair, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return nil, fmt.Errorf("reading the Redis URL's cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// explain says which Redis failed. It drops the passwords, which a server may
// echo along with a command that it does not know.
func (t *target) explain(err error) error {
	text := err.Error()
	for _, password := range []string{t.option.Password, t.option.Sentinel.Password} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	if strings.Contains(text, "WRONGPASS") || strings.Contains(text, "NOAUTH") {
		text = "the user or password is wrong or missing: " + text
	}
	return fmt.Errorf("the Redis at %s: %s", strings.Join(t.option.InitAddress, ", "), text)
}
