package cli

import (
	"context"
	"fmt"
	"net/url"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/cupo/cupo/internal/serve/gateway"
	"github.com/cupo/cupo/internal/serve/reload"
	"github.com/cupo/cupo/internal/serve/server"
	"github.com/cupo/cupo/internal/tools/demo"
	"github.com/cupo/cupo/policy"
)

// ballast is memory that the gateway holds and never touches. Go collects garbage each time
// that the heap doubles, which for a small heap under HTTP/2 is dozens of times a second.
const ballast = 16 << 20

type serveFlags struct {
	enforceFlags
	upstream, upstreamHost string
	demo                   bool
	tlsCert, tlsKey        string
	upstreamTimeout        time.Duration
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve POLICY (--upstream URL | --demo)",
		Short: "Enforce a policy as a reverse proxy",
		Long: `Serve enforces POLICY in front of any HTTP API. It carries HTTP/1.1, HTTP/2,
streams, WebSocket and gRPC. SIGINT or SIGTERM stops it once the requests in
flight have ended. A change to POLICY, or SIGHUP, reloads it.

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
	flags.BoolVar(&f.demo, "demo", false, "use a built-in API in place of --upstream, and turn on the dashboard")
	f.register(flags)
	flags.StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM `FILE` with the certificate's private key")
	flags.StringVar(&f.upstreamHost, "upstream-host", "", "`HOST` header for the API (default the client's, or an https upstream's own)")
	flags.DurationVar(&f.upstreamTimeout, "upstream-timeout", gateway.DefaultUpstreamTimeout, "longest wait for the API to start an answer")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command, policyPath string) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	if f.tlsCert != "" {
		if config.Server.TLS, err = reload.TLS(cmd.Context(), f.tlsCert, f.tlsKey, newLogger(cmd)); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w; name a PEM certificate chain and its private key", err)
		}
	}
	f.admin.demo = f.demo
	accept := acceptAtGateway
	if f.demo {
		lookup, stop, err := demo.StartLookup()
		if err != nil {
			return err
		}
		defer stop()
		accept = func(p *policy.Policy) error {
			lookup.Adopt(p)
			return acceptAtGateway(p)
		}
	}
	return f.run(cmd, policyPath, accept, func(ctx context.Context, e *enforcer) error {
		config.Engine, config.Network, config.Server.Logger = e.engine, e.network, e.logger
		p, base := e.engine.Policy(), config.Server.URL(e.listener.Addr())
		if f.demo {
			origin, stop, err := demo.Start(p.Key)
			if err != nil {
				return err
			}
			defer stop()
			config.Upstream = origin
		}
		e.announce(base, "upstream", config.Upstream.String())
		if f.demo {
			_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%s\nWatch it on the dashboard:\n\n  %s\n", demo.Tour(p, base), e.admin.link())
		}
		defer e.logger.Info("stopped")
		defer runtime.KeepAlive(make([]byte, ballast))
		return gateway.Serve(ctx, e.listener, config)
	})
}

// config returns the part of the gateway's configuration that the flags alone decide.
func (f *serveFlags) config() (gateway.Config, error) {
	config := gateway.Config{
		UpstreamHost:    f.upstreamHost,
		UpstreamTimeout: f.upstreamTimeout,
		Server:          server.Config{StopDelay: f.stopDelay, DrainTimeout: f.drainTimeout},
	}
	if f.demo == (f.upstream != "") {
		return config, usageErrorf("give either --upstream URL or --demo")
	}
	if (f.tlsCert == "") != (f.tlsKey == "") {
		return config, usageErrorf("give both --tls-cert and --tls-key; they may name one file")
	}
	if f.upstreamTimeout <= 0 {
		return config, usageErrorf("--upstream-timeout must be more than 0")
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
	return config, nil
}
