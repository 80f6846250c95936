package reload

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A rig follows a real file on a fake clock, with events that the test sends.
type rig struct {
	*testing.T
	file    *File
	events  chan fsnotify.Event
	applied chan string
}

func withRig(t *testing.T, test func(*rig)) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write(t, path, "first")
	file, _, err := Open(path)
	must(t, err)
	synctest.Test(t, func(t *testing.T) {
		file.hangups = make(chan os.Signal)
		r := &rig{t, file, make(chan fsnotify.Event), make(chan string, 100)}
		go file.follow(t.Context(), &watcher{path: path, events: r.events}, into(r.applied))
		r.expect(time.Minute)
		test(r)
	})
}

func into(applied chan<- string) func([]byte, error) {
	return func(content []byte, err error) {
		if err != nil {
			content = []byte("error")
		}
		applied <- string(content)
	}
}

func (r *rig) save(content string) {
	write(r, r.file.path, content)
	r.events <- fsnotify.Event{Name: r.file.path, Op: fsnotify.Write}
}

// expect lets time pass, in which exactly these contents must be applied.
func (r *rig) expect(within time.Duration, want ...string) {
	r.Helper()
	synctest.Sleep(within)
	var got []string
	for len(r.applied) > 0 {
		got = append(got, <-r.applied)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("applied %q, want %q", got, want)
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestABurstOfWritesIsOneReload(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, content := range []string{"", "se", "seco", "second"} {
			r.expect(settleTime - 1)
			r.save(content)
		}
		r.expect(settleTime, "second")
		r.save("second")
		r.expect(time.Minute)
	})
}

func TestAWriterThatPausesIsWaitedFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells of writers")
	}
	withRig(t, func(r *rig) {
		writer, err := os.Create(r.file.path)
		must(r, err)
		_, _ = writer.WriteString("quota: 1")
		r.expect(time.Minute)
		_, _ = writer.WriteString("000")
		must(r, writer.Close())
		r.expect(2*settleTime, "quota: 1000")
	})
}

func TestOnlyALongAbsenceIsAFailure(t *testing.T) {
	withRig(t, func(r *rig) {
		must(r, os.Remove(r.file.path))
		r.events <- fsnotify.Event{Name: r.file.path, Op: fsnotify.Remove}
		r.expect(time.Second)
		r.save("first")
		r.expect(time.Minute)

		must(r, os.Remove(r.file.path))
		r.expect(time.Minute, "error")
		r.save("first")
		r.expect(settleTime, "first")
	})
}

func TestBusyNeighboursDelayNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("second")
		for range 4 {
			r.expect(settleTime / 5)
			r.events <- fsnotify.Event{Name: r.file.path + ".log", Op: fsnotify.Create}
		}
		r.expect(settleTime/5, "second")
	})
}

func TestAChangeWithNoEventIsFound(t *testing.T) {
	withRig(t, func(r *rig) {
		write(r, r.file.path, "second")
		r.expect(pollTime+settleTime, "second")
	})
}

func TestHangupReloadsAtOnceAndOnlyOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.save("second")
		r.file.hangups <- syscall.SIGHUP
		r.expect(0, "second")
		r.expect(time.Minute)
	})
}

func TestRealEvents(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege")
	}
	relink := func(t *testing.T, target, name string) {
		must(t, os.Symlink(target, name+".new"))
		must(t, os.Rename(name+".new", name))
	}
	// Each way publishes a version of the file conf/policy.yaml.
	for name, publish := range map[string]func(t *testing.T, conf, version string){
		"in place": func(t *testing.T, conf, version string) { write(t, conf+"/policy.yaml", version) },
		"renamed": func(t *testing.T, conf, version string) {
			write(t, conf+"/draft", version)
			must(t, os.Rename(conf+"/draft", conf+"/policy.yaml"))
		},
		"link to another folder": func(t *testing.T, conf, version string) {
			write(t, conf+"/elsewhere/real.yaml", version)
			_ = os.Symlink("elsewhere/real.yaml", conf+"/policy.yaml")
		},
		"Kubernetes": func(t *testing.T, conf, version string) {
			old, _ := os.Readlink(conf + "/..data")
			write(t, conf+"/.."+version+"/policy.yaml", version)
			relink(t, ".."+version, conf+"/..data")
			if os.Symlink("..data/policy.yaml", conf+"/policy.yaml") != nil {
				must(t, os.RemoveAll(conf+"/"+old))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conf, applied := t.TempDir(), make(chan string, 100)
			publish(t, conf, "v1")
			file, _, err := Open(conf + "/policy.yaml")
			must(t, err)
			go file.Follow(t.Context(), slog.Default(), into(applied))
			for _, version := range []string{"v2", "v3", "v4"} {
				publish(t, conf, version)
				select {
				case got := <-applied:
					if got != version {
						t.Fatalf("applied %q, want %q", got, version)
					}
				case <-time.After(time.Minute):
					t.Fatalf("%s was never applied", version)
				}
			}
		})
	}
}
