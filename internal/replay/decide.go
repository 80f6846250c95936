package replay

import (
	"context"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/cupo/cupo/internal/engine"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

// A result is what became of one request.
type result struct {
	*request
	exchange  engine.Exchange
	reply     engine.Reply
	forwarded bool
}

// decide takes each request through the engine at its own time. The result
// that it gives to visit is valid only during that call.
func decide(ctx context.Context, p *policy.Policy, requests iter.Seq[*request], visit func(*result) error) error {
	var now atomic.Int64 // the store also reads the clock from its own goroutine
	st := memstore.New(
		memstore.WithClock(func() time.Time { return time.Unix(0, now.Load()) }),
		memstore.WithMaxCallers(math.MaxInt32), // an eviction would change the answer
	)
	defer st.Close()
	e, err := engine.New(p, engine.Config{Store: st})
	if err != nil {
		return err
	}

	var r result
	for r.request = range requests {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		now.Store(r.time.UnixNano())
		r.run(ctx, e)
		err := visit(&r)
		r.exchange.Finish(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *result) run(ctx context.Context, e *engine.Engine) {
	e.Admit(ctx, &r.Request, &r.exchange)
	var response engine.Header
	if r.forwarded = !r.exchange.Refused(); r.forwarded {
		response = engine.CanonicalHeader(r.responseHeader)
		r.exchange.Settle(ctx, r.status, response)
	}
	r.reply = r.exchange.Render(response)
}
