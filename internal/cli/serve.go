package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/cupo/cupo/internal/demo"
	"github.com/cupo/cupo/internal/gateway"
	"github.com/cupo/cupo/internal/server"
)

type serveFlags struct {
	enforceFlags
	upstream, upstreamHost        string
	demo                          bool
	tlsCert, tlsKey               string
	upstreamTimeout, drainTimeout time.Duration
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve POLICY (--upstream URL | --demo)",
		Short: "Enforce a policy as a reverse proxy",
		Long: `Serve enforces POLICY in front of any HTTP API. It carries HTTP/1.1, HTTP/2,
streams, WebSocket and gRPC. SIGINT or SIGTERM stops it once the requests in
flight have ended.

Counts outlive a restart: by default they are saved in a file named after the
policy, under XDG_STATE_HOME. Servers that share quotas need a Redis or Valkey.`,
		Example: `  cupo serve examples/minute-and-day.yaml --demo
  cupo serve policy.yaml --upstream http://127.0.0.1:3000 --listen :8080 --trusted-proxies 10.0.0.0/8
  cupo serve policy.yaml --upstream http://127.0.0.1:3000 --store redis://127.0.0.1:6379`,
		Args: exactArgs("POLICY"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.serve(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.upstream, "upstream", "", "`URL` of the API, with no path")
	flags.BoolVar(&f.demo, "demo", false, "use a built-in API in place of --upstream")
	f.register(flags)
	flags.StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM `FILE` with the certificate's private key")
	flags.StringVar(&f.upstreamHost, "upstream-host", "", "`HOST` header for the API (default the client's, or an https upstream's own)")
	flags.DurationVar(&f.upstreamTimeout, "upstream-timeout", gateway.DefaultUpstreamTimeout, "longest wait for the API to start an answer")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", server.DefaultDrainTimeout, "longest wait for the requests in flight when stopping")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command, policyPath string) (err error) {
	config, err := f.config()
	if err != nil {
		return err
	}
	logger := newLogger(cmd)
	limiter, err := f.open(policyPath, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, limiter.store.Close()) }()
	config.Engine, config.Network, config.Server.Logger = limiter.engine, limiter.network, logger

	p := limiter.engine.Policy()
	if f.demo {
		origin, stop, err := demo.Start(p.Key)
		if err != nil {
			return err
		}
		defer stop()
		config.Upstream = origin
	}
	ln, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	base := config.Server.URL(ln.Addr())
	logger.Info("serving", "listen", ln.Addr().String(), "url", base, "upstream", config.Upstream.String(), "policy", p.Name, "store", limiter.storeName)
	if f.demo {
		_, _ = fmt.Fprint(cmd.OutOrStdout(), demo.Tour(p, base))
	}
	defer logger.Info("stopped")
	return gateway.Serve(cmd.Context(), ln, config)
}

// config returns the part of the gateway's configuration that the flags alone decide.
func (f *serveFlags) config() (gateway.Config, error) {
	config := gateway.Config{
		UpstreamHost:    f.upstreamHost,
		UpstreamTimeout: f.upstreamTimeout,
		Server:          server.Config{DrainTimeout: f.drainTimeout},
	}
	if f.demo == (f.upstream != "") {
		return config, usageErrorf("give either --upstream URL or --demo")
	}
	if f.upstreamTimeout <= 0 || f.drainTimeout <= 0 {
		return config, usageErrorf("--upstream-timeout and --drain-timeout must be more than 0")
	}
	if u, err := url.Parse("//" + f.upstreamHost); err != nil || u.Host != f.upstreamHost {
		return config, usageErrorf("--upstream-host: want a host such as api.example.com")
	}
	if !f.demo {
		var err error
		if config.Upstream, err = gateway.ParseUpstream(f.upstream); err != nil {
			return config, usageErrorf("--upstream: %w", err)
		}
	}
	if f.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
		if err != nil {
			return config, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return config, nil
}
