package cupo

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cupo/cupo/internal/core/engine"
)

// ErrNeverFits is Wait's error for a cost that is above a quota, or a caller who is blocked.
var ErrNeverFits = errors.New("cupo: the cost can never fit the quota")

// A Decision is the answer to one request. Its numbers are those of the limit
// that binds the caller: on a refusal the one that refuses longest, else the one
// with least remaining.
type Decision struct {
	Allowed bool
	// Limit is that limit's name. It is empty, and the numbers zero, for a caller who is
	// exempt, blocked or unlimited.
	Limit            string
	Quota, Remaining int64
	// Reset is when the window ends or, for sliding windows and buckets, when Remaining next rises.
	Reset time.Time
	// RetryAfter is how long until a refused request would pass.
	RetryAfter time.Duration

	held *engine.Exchange
}

// Release gives back the decision's slots in concurrent limits, once its work
// is over. It does nothing under other limits, on a refusal, or a second time.
func (d Decision) Release() {
	if d.held != nil {
		d.held.Finish(context.Background())
	}
}

func (d *Decision) describe(x *engine.Exchange) {
	var v engine.Verdict
	x.Describe(&v)
	d.set(&v)
}

func (d *Decision) set(v *engine.Verdict) {
	if d.Allowed, d.RetryAfter = !v.Refused, v.RetryAfter; v.Limit != nil {
		d.Limit, d.Quota, d.Remaining, d.Reset = v.Limit.Name, v.Quota, v.Remaining, time.UnixMicro(v.Reset)
	}
}

// Allow decides one request of the caller named key, and charges it if it passes.
//
// It applies the limits that no route names, except those with a count_status.
// key stands for whatever they count by, and shares its counters with HTTP
// requests that have that key or address. A refusal is not an error: an error
// means that the store failed or ctx ended, or that the policy has no such limit.
//
// To apply routes, or to correct the cost afterwards, use [Limiter.Admit].
func (l *Limiter) Allow(ctx context.Context, key string) (d Decision, err error) {
	err = l.decide(ctx, key, 1, false, &d)
	return d, err
}

// AllowN is Allow for a request that costs n, which is at least 1.
func (l *Limiter) AllowN(ctx context.Context, key string, n int64) (d Decision, err error) {
	if err = engine.CheckCost(n); err == nil {
		err = l.decide(ctx, key, n, false, &d)
	}
	return d, err
}

// Peek says whether Allow would pass and how much remains, and spends nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (d Decision, err error) {
	err = l.decide(ctx, key, 1, true, &d)
	return d, err
}

// A question is the reusable state of one call of Allow.
type question struct {
	request  engine.Request
	exchange engine.Exchange
}

var questions = sync.Pool{New: func() any { return &question{request: engine.Request{Named: true}} }}

func (l *Limiter) decide(ctx context.Context, key string, cost int64, peek bool, d *Decision) error {
	plan, account := l.termsIn(ctx)
	var v engine.Verdict
	if !peek && plan == "" && account == nil && l.engine.DecideUsual(key, cost, &v) {
		d.set(&v)
		return nil
	}
	q := questions.Get().(*question)
	r, x := &q.request, &q.exchange
	r.Key, r.Plan, r.Account, r.Cost, r.Peek = key, plan, account, cost, peek
	l.engine.Admit(ctx, r, x)
	r.Key = ""
	err := x.Err()
	if err == nil {
		d.describe(x)
	}
	if x.HoldsSlots() {
		d.held = x
	} else {
		x.LetStand()
		questions.Put(q)
	}
	return err
}

// Wait is Allow that waits until the request passes, and is charged nothing
// meanwhile. The waiters for one key pass in the order in which they came.
//
// It fails with [ErrNeverFits] if the request never will pass, and with
// [context.DeadlineExceeded] as soon as it knows that ctx would end first.
func (l *Limiter) Wait(ctx context.Context, key string) (Decision, error) {
	return l.WaitN(ctx, key, 1)
}

// WaitN is Wait for a request that costs n.
func (l *Limiter) WaitN(ctx context.Context, key string, n int64) (d Decision, err error) {
	if err := engine.CheckCost(n); err != nil {
		return d, err
	}
	x := new(engine.Exchange)
	plan, account := l.termsIn(ctx)
	err = l.engine.Wait(ctx, &engine.Request{Named: true, Key: key, Plan: plan, Account: account, Cost: n}, x)
	if x.Err() != nil {
		return d, x.Err()
	}
	if err == nil || x.Refused() {
		d.describe(x)
	}
	if late, ok := errors.AsType[*engine.TooLateError](err); ok {
		d.RetryAfter = late.Wait
	}
	if err == nil && !d.Allowed {
		err = ErrNeverFits
	}
	if d.Allowed && x.HoldsSlots() {
		d.held = x
	} else if d.Allowed {
		x.LetStand()
	}
	return d, err
}

type planKey struct{}

// OnPlan returns a context in which the caller of Allow, Peek or Wait is on one
// of the policy's plans. For HTTP, see [WithIdentity].
func OnPlan(ctx context.Context, plan string) context.Context {
	return context.WithValue(ctx, planKey{}, plan)
}

// termsIn returns what a context says of the caller. It searches only for what the policy can use.
func (l *Limiter) termsIn(ctx context.Context) (plan string, a *Account) {
	r := l.engine.Rules()
	if len(r.Policy.Plans) > 0 {
		plan, _ = ctx.Value(planKey{}).(string)
	}
	if r.UsesAccounts {
		a, _ = ctx.Value(accountKey{}).(*Account)
	}
	return plan, a
}
