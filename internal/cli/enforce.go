package cli

import (
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cupo/cupo/internal/caller"
	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// enforceFlags are the flags of every command that enforces a policy on live traffic.
type enforceFlags struct {
	listen         string
	store          storeFlags
	trustedProxies []string
	clientIPHeader string
	ipv6Prefix     int
}

func (f *enforceFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "`HOST:PORT` to listen on; :8080 is every interface")
	f.store.register(flags, inStateFolder)
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxies", nil, "`CIDR,...` of the proxies that may name the client")
	flags.StringVar(&f.clientIPHeader, "client-ip-header", caller.ForwardedFor, "`HEADER` in which trusted proxies name the client")
	flags.IntVar(&f.ipv6Prefix, "ipv6-prefix", caller.DefaultIPv6Prefix, "leading `BITS` of an IPv6 address that make one caller")
}

// An enforcer is an engine and what it was built on.
type enforcer struct {
	engine    *engine.Engine
	network   caller.Network
	store     store.Store
	storeName string
}

// open checks the flags and loads the policy. The caller closes the store.
func (f *enforceFlags) open(policyPath string, logger *slog.Logger) (*enforcer, error) {
	if _, _, err := net.SplitHostPort(f.listen); err != nil {
		return nil, usageErrorf("--listen: want HOST:PORT, such as 127.0.0.1:8080 or :8080")
	}
	network, err := f.network()
	if err != nil {
		return nil, err
	}
	p, err := policy.Load(policyPath)
	if err != nil {
		return nil, err
	}
	counters, storeName, err := f.store.open(p.Name, logger)
	if err != nil {
		return nil, err
	}
	e, err := engine.New(p, engine.Config{Store: counters, Network: network, Logger: logger})
	if err != nil {
		_ = counters.Close()
		return nil, err
	}
	return &enforcer{e, network, counters, storeName}, nil
}

var headerName = regexp.MustCompile(`^[\w-]+$`)

func (f *enforceFlags) network() (caller.Network, error) {
	network := caller.Network{Header: http.CanonicalHeaderKey(f.clientIPHeader), IPv6Prefix: f.ipv6Prefix}
	if !headerName.MatchString(f.clientIPHeader) {
		return network, usageErrorf("--client-ip-header: %q is not the name of a header", f.clientIPHeader)
	}
	if f.ipv6Prefix < 1 || f.ipv6Prefix > 128 {
		return network, usageErrorf("--ipv6-prefix: want 1 to 128")
	}
	for _, text := range f.trustedProxies {
		proxies, err := caller.ParseNetwork(strings.TrimSpace(text))
		if err != nil {
			return network, usageErrorf("--trusted-proxies: %w", err)
		}
		network.Trusted = append(network.Trusted, proxies)
	}
	return network, nil
}
