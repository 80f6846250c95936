package alert

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo/cupo/internal/core/caller"
	"github.com/cupo/cupo/policy"
	"github.com/cupo/cupo/store/memstore"
)

const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// A rig is a sender and its receiver, which answers with status, or never if that is zero.
type rig struct {
	*Sender
	claimed, status atomic.Int64
	log             strings.Builder

	mu    sync.Mutex
	posts []*http.Request
}

func run(t *testing.T, status int64, story func(*testing.T, *rig)) {
	t.Setenv("HOOK_SECRET", secret)
	synctest.Test(t, func(t *testing.T) {
		st, r := memstore.New(), new(rig)
		defer st.Close()
		w, err := NewWebhook(policy.Alerts{URL: "https://me:hunter2@example.com/hunter3?token=hunter4", SecretEnv: "HOOK_SECRET"})
		if err != nil {
			t.Fatal(err)
		}
		r.status.Store(status)
		r.Sender = NewSender(st, slog.New(slog.NewTextHandler(&r.log, nil)), func(Alert) { r.claimed.Add(1) })
		r.transport = r
		r.SetWebhook(w)
		story(t, r)
		r.Close()
		if strings.Contains(r.log.String(), "hunter") {
			t.Errorf("the log shows the URL's secrets:\n%s", &r.log)
		}
	})
}

func (r *rig) RoundTrip(post *http.Request) (*http.Response, error) {
	r.mu.Lock()
	r.posts = append(r.posts, post)
	r.mu.Unlock()
	if status := r.status.Load(); status != 0 {
		return &http.Response{StatusCode: int(status), Header: http.Header{"Location": {"/moved"}}, Body: http.NoBody}, nil
	}
	<-post.Context().Done()
	return nil, post.Context().Err()
}

// after lets time pass, and returns the posts so far.
func (r *rig) after(d time.Duration) []*http.Request {
	synctest.Sleep(d)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.posts
}

func alertOf(id caller.ID) Alert {
	return Alert{&policy.Policy{Name: "api"}, new(policy.PerHour(10)), id, 0.8, 8, 10, time.Now(), time.Now().Add(time.Hour), nil}
}

var alice = caller.Hash("alice")

// The values are those with which the specification's own libraries are tested.
func TestTheSignatureIsStandard(t *testing.T) {
	run(t, 200, func(t *testing.T, r *rig) {
		got := r.webhook.Load().sign("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
		if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestARetryKeepsItsIDAndIsSignedAfresh(t *testing.T) {
	run(t, 500, func(t *testing.T, r *rig) {
		r.Raise(alertOf(alice))
		r.after(0)
		r.status.Store(204)
		posts := r.after(time.Hour)
		if len(posts) != 2 || r.claimed.Load() != 1 {
			t.Fatalf("%d posts and %d claims, want 2 and 1", len(posts), r.claimed.Load())
		}
		body, _ := io.ReadAll(posts[1].Body)
		want := `{"type":"usage.reached","timestamp":"2000-01-01T00:00:00Z","data":{"policy":"api","limit":"hour","caller":"` +
			alice.String() + `","fraction":0.8,"used":8,"quota":10,"reset":"2000-01-01T01:00:00Z"}}`
		if string(body) != want {
			t.Errorf("got %s\nwant %s", body, want)
		}
		if got, want := posts[1].Header.Get("Webhook-Signature"), r.webhook.Load().sign(posts[0].Header.Get("Webhook-Id"), "946684801", body); got != want {
			t.Errorf("the retry is signed %s, want %s", got, want)
		}
		if _, password, _ := posts[1].BasicAuth(); password != "hunter2" {
			t.Errorf("the password is %q", password)
		}
	})
}

func TestARedirectIsAFailureAndRetriesEnd(t *testing.T) {
	run(t, 307, func(t *testing.T, r *rig) {
		r.Raise(alertOf(alice))
		if early, all := len(r.after(8*time.Minute)), len(r.after(time.Hour)); early != attempts-1 || all != attempts {
			t.Errorf("%d posts in eight minutes, and %d in all", early, all)
		}
		if last := r.after(0)[attempts-1]; last.URL.Path == "/moved" || !strings.Contains(r.log.String(), "alert dropped") {
			t.Errorf("the last post went to %s, and the log is:\n%s", last.URL.Path, &r.log)
		}
	})
}

func TestADeadReceiverCostsBoundedWorkAndAShortClose(t *testing.T) {
	run(t, 0, func(t *testing.T, r *rig) {
		for i := range uint64(maxWaiting + 100) {
			r.Raise(alertOf(caller.ID{Lo: i}))
			synctest.Wait()
		}
		if posts, claimed := len(r.after(0)), r.claimed.Load(); posts != maxPosting || claimed != maxWaiting+100 {
			t.Errorf("%d posts and %d claims", posts, claimed)
		}
		start := time.Now()
		if r.Close(); time.Since(start) != closeGrace {
			t.Errorf("Close took %v", time.Since(start))
		}
		if log := r.log.String(); strings.Count(log, "\n") != 4 || !strings.Contains(log, `waiting for the webhook" times=99`) {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestCloseTriesOnceMore(t *testing.T) {
	run(t, 503, func(t *testing.T, r *rig) {
		r.Raise(alertOf(alice))
		r.after(0)
		r.status.Store(200)
		r.Close()
		r.Raise(alertOf(caller.Everyone))
		if posts := r.after(time.Hour); len(posts) != 2 {
			t.Errorf("%d posts, want 2", len(posts))
		}
	})
}

func TestABadSecretIsExplainedAndNotShown(t *testing.T) {
	for value, want := range map[string]string{"": "needs a signing secret", "hunter2": "must be whsec_", "whsec_hunter22": "at least 24 bytes"} {
		t.Setenv("CUPO_ALERT_SECRET", value)
		_, err := NewWebhook(policy.Alerts{URL: "https://example.com"})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "CUPO_ALERT_SECRET") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", value, err, want)
		}
	}
}
