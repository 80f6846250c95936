// Package cupo enforces rate limits and quotas, from a policy file or from Go.
//
//	lim, err := cupo.Load("policy.yaml")
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer lim.Close()
//	http.ListenAndServe(addr, lim.Middleware(mux))
//
// Use [Limiter.Middleware] for HTTP. Elsewhere, use [Limiter.Allow] to drop what
// is over the limit and [Limiter.Wait] to delay it. [Limiter.Admit] takes a request
// of any framework or protocol through the middleware's steps.
//
// Counts are kept in memory unless [WithStore] gives a file or Redis. Behind a
// proxy, give [WithTrustedProxies], or all clients share its address. To look
// after one caller, see [Limiter.Usage], [Limiter.SetOverride] and [Limiter.Reset].
package cupo

import (
	"errors"
	"net/http"

	"github.com/cupo/cupo/internal/core/engine"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// A Limiter enforces a policy. It is safe for concurrent use.
type Limiter struct {
	engine *engine.Engine
	own    *memstore.Store // nil if the store is the program's
}

// Load returns a limiter for the policy file at path.
func Load(path string, options ...Option) (*Limiter, error) {
	config, err := configure(options)
	if err != nil {
		return nil, err
	}
	p, err := policy.Load(path, config.PolicyOptions()...)
	if err != nil {
		return nil, err
	}
	return newLimiter(p, path, config)
}

// New returns a limiter for p, which must not change afterwards.
// It counts in memory unless it is given [WithStore].
func New(p *policy.Policy, options ...Option) (*Limiter, error) {
	if p == nil {
		return nil, errors.New("cupo: the policy is nil")
	}
	config, err := configure(options)
	if err != nil {
		return nil, err
	}
	return newLimiter(p, "", config)
}

func newLimiter(p *policy.Policy, path string, config engine.Config) (_ *Limiter, err error) {
	l := &Limiter{}
	if config.Store == nil {
		l.own = memstore.New()
		config.Store = l.own
	}
	start := func() (err error) {
		l.engine, err = engine.New(p, config)
		return err
	}
	if l.own != nil || hasOwnName(p, path) {
		err = start()
	} else {
		err = l.startNameless(p, config.Store, start)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Middleware returns next behind the policy. It answers refused requests itself,
// and puts the policy's headers on limited responses. A handler gets at its
// request's decision and costs with [CallOf].
func (l *Limiter) Middleware(next http.Handler) http.Handler { return l.engine.Middleware(next) }

// Reload enforces p from now on, unless it is invalid or has another Name. A limit
// keeps its usage unless its window, algorithm or Per has changed.
func (l *Limiter) Reload(p *policy.Policy) error { return l.engine.Reload(p) }

// Close ends the limiter's background work, giving pending alerts up to two
// seconds. A store given by [WithStore] stays open.
func (l *Limiter) Close() error {
	l.leaveStore()
	l.engine.Close()
	if l.own == nil {
		return nil
	}
	return l.own.Close()
}
