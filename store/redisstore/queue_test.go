package redisstore

import "testing"

func TestASecondBatchWaitsForHalfOfTheLoadOrForTheFirstsReply(t *testing.T) {
	t.Parallel()
	q := queue{load: 6}
	for i, want := range []int{1, 0, 0, 3, 0} {
		if got := len(q.add(new(request))); got != want {
			t.Fatalf("request %d set off a batch of %d, want %d", i, got, want)
		}
	}
	if first, last := len(q.next()), len(q.next()); first != 0 || last != 1 {
		t.Errorf("the senders went on with %d and %d requests, want 0 and 1", first, last)
	}
}
