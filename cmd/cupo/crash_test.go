package main

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// For a long run: go test ./cmd/cupo -run Kill -v -parallel 4 -kills 300
var (
	kills = flag.Int("kills", 4, "how many times each crash test kills a server")
	seed  = flag.Uint64("seed", 1, "seed of the moments at which they do")
)

const (
	mostLost      = time.Second
	killsPerFile  = 25
	keysPerServer = 64
	clients       = 4
	keyPrefix     = "demo-secret-"
)

func TestKillUnderLoadLosesAtMostASecond(t *testing.T) {
	for first := 0; first < *kills; first += killsPerFile {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			t.Parallel()
			killRepeatedly(t, min(killsPerFile, *kills-first), rand.New(rand.NewPCG(*seed, uint64(first))))
		})
	}
}

// killRepeatedly kills a server on one file, under load and then while it starts again.
func killRepeatedly(t *testing.T, times int, random *rand.Rand) {
	home := t.TempDir()
	ledgers := make([]ledger, keysPerServer)
	for i := range ledgers {
		ledgers[i].key = fmt.Sprint(keyPrefix, i)
	}
	began := time.Now()
	s := serve(t, home)
	startUp := time.Since(began)

	var answered int
	var oldestLost time.Duration
	for range times {
		var load sync.WaitGroup
		for share := range slices.Chunk(ledgers, keysPerServer/clients) {
			load.Go(func() { spendUntilFailure(s, share) })
		}
		time.Sleep(upTo(2*mostLost, random))
		killed := time.Now()
		s.kill()
		load.Wait()

		starting := launch(t, home)
		time.Sleep(upTo(startUp, random))
		starting.kill()
		expectNoRawKey(t, home)

		s = serve(t, home)
		for i := range ledgers {
			answered += len(ledgers[i].answers)
			oldestLost = max(oldestLost, ledgers[i].audit(t, s, killed))
		}
	}
	t.Logf("%d kills under load and as many at start-up; %d requests; the oldest lost count was %v old", times, answered, oldestLost)
	if oldestLost > mostLost {
		t.Errorf("lost a count from %v before a kill", oldestLost)
	}
}

func TestKillWhileTheFileIsCreatedLeavesOneThatOpens(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	early := 0
	for range *kills {
		home := t.TempDir()
		s := launch(t, home)
		// Creation follows the folder closely, and a sleep is too coarse to land in it.
		spinUntil(t, func() bool { _, err := os.Stat(filepath.Join(home, "cupo")); return err == nil })
		moment := time.Now().Add(upTo(100*time.Microsecond<<random.IntN(8), random))
		spinUntil(t, func() bool { return time.Now().After(moment) })
		_ = s.cmd.Process.Kill()
		if s.awaitServing() != nil {
			early++
		}
		s.kill()

		s = serve(t, home)
		s.expect(1)
		s.kill()
	}
	t.Logf("%d kills, %d of them before the server was ready", *kills, early)
}

// A ledger is what a client knows of one key's count.
type ledger struct {
	key     string
	saved   int         // the count that the server started with
	sent    int         // requests since then
	answers []time.Time // when each was answered
}

func (l *ledger) spend(s *server) (count int, err error) {
	l.sent++
	if _, count, err = s.call(l.key); err == nil {
		l.answers = append(l.answers, time.Now())
	}
	return count, err
}

func spendUntilFailure(s *server, ledgers []ledger) {
	for i := 0; ; i++ {
		if _, err := ledgers[i%len(ledgers)].spend(s); err != nil {
			return
		}
	}
}

// audit checks the count that a restarted server has, starts the ledger again
// from it, and returns how old the oldest lost request was at the kill.
func (l *ledger) audit(t *testing.T, s *server, killed time.Time) time.Duration {
	t.Helper()
	before := *l
	*l = ledger{key: l.key}
	count, err := l.spend(s)
	if err != nil {
		t.Fatal(err)
	}
	l.saved = count - 1
	kept := l.saved - before.saved
	if kept < 0 || kept > before.sent {
		t.Fatalf("%s: the file held %d, and after %d more requests it holds %d", l.key, before.saved, before.sent, l.saved)
	}
	if kept >= len(before.answers) {
		return 0
	}
	return killed.Sub(before.answers[kept])
}

func expectNoRawKey(t *testing.T, folder string) {
	t.Helper()
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(keyPrefix)) {
			t.Errorf("%s holds a raw key", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func upTo(most time.Duration, random *rand.Rand) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

func spinUntil(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); {
		if time.Now().After(deadline) {
			t.Fatal("waited for a minute")
		}
	}
}
