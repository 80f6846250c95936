package engine_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/cupo/cupo/internal/core/account"
	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/internal/core/engine"
)

// FuzzReservation replaces a part of a real reservation. The result must settle
// nothing, and the real one must then settle once. Neither may hold the key.
func FuzzReservation(f *testing.F) {
	f.Add(`"cost":40`, `"cost":99`, "acme")
	f.Add(`"charges":[`, `"charges":[{"limit":"tokens","caller":"AAAAAAAAAAAAAAAAAAAAAA==","quota":9,"cost":5},`, "<é>")
	f.Add(`{`, ` {`, "7")
	f.Add(`"account"`, `"Account"`, "a")
	f.Fuzz(func(t *testing.T, part, instead, id string) {
		const key = "the-secret-key"
		if caller.CheckAccountID(id) != nil || strings.Contains(id, key) {
			return
		}
		e := serve(t, "key: {header: Authorization}\nlimits: {tokens: {quota: 100, window: 1d, per: key, cost_from: llm.total}}").engine
		defer e.Close()
		var x engine.Exchange
		e.Admit(t.Context(), &engine.Request{Named: true, Key: key, Account: &account.Account{ID: id}, Cost: 40, Reserves: true}, &x)
		text, err := x.Reserve(t.Context())
		plain, _ := base64.RawURLEncoding.DecodeString(text)
		if err != nil || x.Refused() || strings.Contains(string(plain), key) {
			t.Fatalf("reserved %s: %v", plain, err)
		}
		settle := func(text string, settles bool, used int64) {
			t.Helper()
			settled, err := e.SettleReserved(t.Context(), text, &engine.Settlement{Status: 200, Costs: map[string]int64{"tokens": 7}}, new(engine.Exchange))
			usage, _ := e.Usage(t.Context(), engine.Subject{Key: caller.Hash(key)})
			if settled != settles || len(usage) != 1 || usage[0].Used != used {
				t.Fatalf("%s: settled is %v, and the usage %+v: %v", text, settled, usage, err)
			}
		}
		for _, altered := range []string{base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(plain), part, instead, 1))), text + instead} {
			if altered != text {
				settle(altered, false, 40)
			}
		}
		settle(text, true, 7)
		settle(text, false, 7)
	})
}
