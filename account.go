package cupo

import (
	"context"
	"net/http"

	"github.com/cupo/cupo/internal/core/account"
)

// An Account is one customer, whatever keys it has. Only ID is required:
//
//	ID     string        // no secret: commands, alerts and the dashboard show it as "account:ID"
//	Name   string        // for people
//	Plan   string        // one of the policy's
//	Quotas policy.Quotas // outrank the plan's
//	Since  time.Time     // when the months of a limit with "starts: account" begin
//
// As JSON, it is what the endpoint of a policy's account.lookup answers.
type Account = account.Account

// WithAccounts lets an application that has authenticated a request say which customer
// sent it. Limits count by account unless their Per says otherwise. If accountOf returns
// nil, the policy's own source is asked, and without one the request is counted by its address.
// accountOf may be nil, in a program that gives accounts only by [ForAccount] or to [Limiter.Admit].
func WithAccounts(accountOf func(*http.Request) *Account) Option {
	return func(s *settings) error {
		s.AccountOf, s.GivesAccounts = accountOf, true
		return nil
	}
}

type accountKey struct{}

// ForAccount returns a context in which the key given to Allow, Peek or Wait is one of a's.
// The policy must have an account source or say "per: account", or the limiter be made [WithAccounts].
func ForAccount(ctx context.Context, a *Account) context.Context {
	return context.WithValue(ctx, accountKey{}, a)
}

// Account returns the request's account, or nil. The program must not change it.
func (c *Call) Account() *Account {
	if c == nil || c.exchange().Account() == nil {
		return nil
	}
	return &c.exchange().Account().Account
}
