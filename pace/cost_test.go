package pace_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/cupo/cupo/pace"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

func TestASharedBudgetCountsWhatAnswersReport(t *testing.T) {
	const line = `POST /chat {"model":"m","max_tokens":2990}`
	const tokens, rows = policy.TotalTokens, "body.rows, body.meta.more"
	for name, c := range map[string]struct {
		costFrom string
		answer   http.HandlerFunc
		fit      int
	}{
		"no usage keeps the reservation": {tokens, saying(200, `{}`), 3},
		"less than was reserved":         {tokens, saying(200, `{"usage":{"prompt_tokens":10,"completion_tokens":990}}`), 8},
		"more than was reserved":         {tokens, saying(200, `{"usage":{"prompt_tokens":5000,"completion_tokens":2500}}`), 1},
		"an error costs nothing":         {tokens, saying(400, `{}`), 20},
		"numbers in the body":            {rows, saying(200, `{"rows":2000,"meta":{"more":500}}`), 4},
		"no number":                      {rows, saying(200, `{}`), 20},
	} {
		p := policy.ByKey("Authorization", policy.Limit{Name: "l", Quota: 10_000, Window: policy.Every(time.Hour), CostFrom: c.costFrom})
		bubble(t, name, func(t *testing.T) {
			a, shared := serve(c.answer), memstore.New(memstore.WithMaxCallers(16))
			defer shared.Close()
			for range 20 { // each as from a process of its own
				if resp, err := a.client(pace.WithPolicy(p), pace.WithStore(shared)).RoundTrip(request(t.Context(), line, asJSON)); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
			equal(t, "requests sent", len(a.sent()), c.fit)
		})
	}
}

func TestOneValueOfABodysFieldHoldsNoOther(t *testing.T) {
	const logins = "logins: {quota: 2, window: 1h, algorithm: anchored, per: body.username"
	for name, limits := range map[string]string{
		"every request counts": logins + "}",
		"only failures count":  logins + ", count_status: [401]}",
		"beside another limit": logins + ", count_status: [401]}, minute: {quota: 100, window: 1m}",
	} {
		bubble(t, name, func(t *testing.T) {
			p, err := policy.Parse("test.yaml", []byte("{limits: {"+limits+"}}"))
			if err != nil {
				t.Fatal(err)
			}
			c := enforce(t, p, reply(401)).client(pace.WithPolicy(p))
			const ann = `POST /login {"username":"ann"}`
			expect(t, c, 401, ann, asJSON)
			expect(t, c, 401, ann, asJSON)
			_ = givesUp(t.Context(), t, c, ann, asJSON)
			equal(t, "attempts in another spelling", givesUp(t.Context(), t, c, `POST /login {"username":"ANN"}`, asJSON).Attempts, 0)
			expect(t, c, 401, `POST /login {"username":"bob"}`, asJSON)
		})
	}
}
