package engine

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/meter"
	"github.com/cupo/cupo/internal/core/metering"
	"github.com/cupo/cupo/internal/core/rules"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store"
)

// ReservationLasts is how long a reservation can be settled. After that its charges stand.
const ReservationLasts = time.Hour

// A reservation is an admitted exchange as text, so that any node can finish it.
//
// The store has a mark for each one that is open, under the hash of its whole text.
// So nodes need no shared secret: text that was made up or altered has no mark, and
// a settlement which is sent twice is charged once. The mark starts at openMark and
// each attempt to settle adds 1, so only the first reads openMark+1, even after the
// mark has been cleared.
type reservation struct {
	// ID is random, so that no two have the same text and none can be guessed.
	ID string `json:"id"`
	// At is when it was admitted, under which history has it.
	At      int64            `json:"at,omitempty"`
	Keyed   bool             `json:"keyed,omitempty"`
	Account *account.Account `json:"account,omitempty"`
	Model   string           `json:"model,omitempty"`
	Charges []reservedCharge `json:"charges"`
}

type reservedCharge struct {
	Limit  string `json:"limit"`
	Caller []byte `json:"caller"`
	Quota  int64  `json:"quota"`
	Start  int64  `json:"start,omitempty"`
	Cost   int64  `json:"cost"`
	Ticket int64  `json:"ticket"`
	// Estimated is how much of Cost history has as an estimate.
	Estimated int64 `json:"estimated,omitempty"`
}

const openMark = 1 << 30

// marks returns the counters of the marks. Stores save the key: its form must stay as it is.
func marks(namespace string, s store.Store) store.Counters {
	key := namespace + " reservations"
	return s.Bind([]store.Limit{{Key: key, Group: key, Rule: meter.Rule{Algorithm: meter.Anchored, Window: ReservationLasts.Microseconds()}}})
}

// markReservation changes the mark of a reservation's text, and returns where it then stands.
func (c *contract) markReservation(ctx context.Context, text string, mode store.Mode, cost int64) (int64, error) {
	charges := []store.Charge{{Caller: caller.Hash(text), Quota: policy.MaxQuota, Cost: cost, Mode: mode}}
	_, err := c.marks().Decide(context.WithoutCancel(ctx), charges)
	return charges[0].Used, err
}

// Reserve returns the text with which [Engine.SettleReserved] finishes an admitted
// exchange, in place of its own Finish. Its request must have said that it Reserves.
// If the store fails, the charges stand.
func (x *Exchange) Reserve(ctx context.Context) (string, error) {
	r := reservation{ID: rand.Text(), At: x.now, Keyed: x.keyed}
	if x.account != nil {
		r.Account = &x.account.Account
	}
	if x.meter != nil {
		r.Model = x.meter.prompt.Model
		x.meter.releaseBody()
	}
	for i := range x.charges {
		if c := &x.charges[i]; c.Charged && !x.preflight {
			id := c.Caller.Bytes()
			_, estimated := x.spent(c)
			r.Charges = append(r.Charges, reservedCharge{x.limitOf(c).Name, id[:], c.Quota, c.Start, c.Cost, c.Ticket, estimated})
		}
	}
	plain, _ := json.Marshal(r) // plain types cannot fail
	text := base64.RawURLEncoding.EncodeToString(plain)
	_, err := x.contract.markReservation(ctx, text, store.Enforce, openMark)
	return text, err
}

// A Settlement is how the work of a reservation ended.
type Settlement struct {
	Status int
	// Header and Answer, which is JSON, are the API's. Costs outrank what they say.
	Header rules.Header
	Answer []byte
	Costs  map[string]int64
}

const errNoReservation = MistakeError("settle is not a reservation that cupo gave")

// SettleReserved corrects a reservation's charges, and leaves them in x. It reports
// false, and changes nothing, if the reservation has been settled, has expired or was never given.
// An error that is not a [MistakeError] is the store's.
func (e *Engine) SettleReserved(ctx context.Context, text string, s *Settlement, x *Exchange) (settled bool, _ error) {
	c := e.contract.Load()
	x.start(e, c)
	var r reservation
	if plain, err := base64.RawURLEncoding.DecodeString(text); err != nil || json.Unmarshal(plain, &r) != nil || r.ID == "" || !x.resume(&r) {
		return false, errNoReservation
	}
	for limit, cost := range s.Costs {
		if x.Report(limit, cost) != nil {
			return false, MistakeError("each of costs must be from 0 to 2^50, under a limit of the policy that weighs requests")
		}
	}
	attempt, err := c.markReservation(ctx, text, store.Enforce, 1)
	if err != nil {
		return false, err
	}
	if settled = attempt == openMark+1; settled {
		if r.Account != nil { // which is believed only now
			x.account, _ = e.accounts.Meet(r.Account) // without it, only alerts and history lack a name
		}
		err = x.settleAtOnce(ctx, s)
	}
	// A failure here leaves a mark that lets nobody settle, and that expires.
	_, _ = c.markReservation(ctx, text, store.Clear, 1)
	if err != nil {
		// A store that timed out may have done its work, and no refund must be given twice.
		if !slices.ContainsFunc(x.charges, func(c store.Charge) bool { return x.realCost(&c).cost < c.Cost }) {
			_, _ = c.markReservation(ctx, text, store.Enforce, openMark)
		}
		return false, err
	}
	if settled && e.history != nil {
		x.amendRecord(&r)
	}
	return settled, nil
}

// resume makes x the exchange of a reservation, less the limits that the policy
// has lost since. It reports whether the reservation is sound.
func (x *Exchange) resume(r *reservation) bool {
	x.charges, x.keyed = x.charges[:0], r.Keyed
	x.meter = &metered{readsAnswer: true, prompt: metering.Prompt{Tokens: metering.Tokens{Model: r.Model}}}
	for _, held := range r.Charges {
		l := x.contract.Limit(held.Limit)
		if len(held.Caller) != 16 || CheckCost(held.Cost) != nil || !policy.ValidQuota(held.Quota) || held.Start < 0 || held.Start > 32*24*3600*meter.Second {
			return false
		}
		if l == nil || l.Algorithm == policy.Concurrent || slices.ContainsFunc(x.charges, func(c store.Charge) bool { return c.Limit == l.Index }) {
			continue
		}
		var c store.Charge
		prepare(&c, l, name{id: caller.FromBytes([16]byte(held.Caller))}, held.Quota, held.Cost)
		c.Start, c.Ticket, c.Charged = held.Start, held.Ticket, true
		x.charges = slices.Insert(x.charges, x.placeOf(l.Index), c)
	}
	return true
}

// settleAtOnce is Settle and Finish in one step of the store, so that all of it is done or none.
func (x *Exchange) settleAtOnce(ctx context.Context, s *Settlement) error {
	x.status, x.badKey = s.Status, x.keyed && x.contract.Policy.Key.InvalidStatus.Has(s.Status)
	x.noteHeaderCosts(s.Header)
	_, _ = x.Watch(httpHeader{}, io.Discard).Write(s.Answer) // which cannot fail
	x.End(nil)
	x.Finish(ctx)
	if slices.ContainsFunc(x.charges, func(c store.Charge) bool { return x.realCost(&c).cost != c.Cost+c.Delta }) {
		return errors.New("the store did not take the settlement")
	}
	return nil
}
