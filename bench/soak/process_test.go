//go:build linux

package soak

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	admin "github.com/cupo/cupo/internal/serve/admin/api"
	"github.com/cupo/cupo/internal/testkit/redistest"
)

// A process is a running cupo. Its exported fields come from its log.
type process struct {
	Listen, Admin string

	t       *testing.T
	name    string
	logFile string
	cmd     *exec.Cmd
}

func build(t *testing.T, dir string) (program string) {
	program = filepath.Join(dir, "cupo")
	if output, err := exec.Command("go", "build", "-C", "../..", "-o", program, "./cmd/cupo").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// start runs program in its own folder, and fails the test unless it later stops cleanly.
func start(t *testing.T, name, program string, args ...string) *process {
	dir := filepath.Dir(program)
	p := &process{t: t, name: name, logFile: filepath.Join(dir, name+".log")}
	log, err := os.Create(p.logFile)
	check(t, err)
	defer log.Close()
	p.cmd = exec.Command(program, append(args, "--listen", "127.0.0.1:0", "--log-format", "json")...)
	p.cmd.Dir, p.cmd.Stderr, p.cmd.Env = dir, log, []string{"XDG_STATE_HOME=" + filepath.Join(dir, "state")}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, p.cmd.Start())
	t.Cleanup(p.stop)
	redistest.Await(t, name+" to start", func() bool {
		for line := range strings.Lines(p.log()) {
			if strings.Contains(line, `"msg":"serving"`) {
				return json.Unmarshal([]byte(line), p) == nil
			}
		}
		return false
	})
	return p
}

func (p *process) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Wait says if it had ended already
	if err := p.cmd.Wait(); err != nil {
		p.t.Errorf("%s: %v\n%s", p.name, err, p.log())
	}
	for line := range strings.Lines(p.log()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "panic") {
			p.t.Errorf("%s logged %s", p.name, line)
		}
	}
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

// ask runs a command against the process's admin listener.
func (p *process) ask(args ...string) []byte {
	var complaints strings.Builder
	cmd := exec.Command(p.cmd.Path, append(args, "--admin", p.Admin)...)
	cmd.Env, cmd.Stderr = p.cmd.Env, &complaints
	output, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v: %v\n%s", p.name, args, err, &complaints)
	}
	return output
}

func (p *process) used(caller, limit string) int64 {
	var answer admin.Caller
	check(p.t, json.Unmarshal(p.ask("usage", caller, "--json"), &answer))
	for _, u := range answer.Usage {
		if u.Limit == limit {
			return u.Used
		}
	}
	return 0
}

func (p *process) metrics() map[string]float64 {
	resp, err := http.Get("http://" + strings.TrimPrefix(p.Admin, "http://") + "/metrics")
	if err != nil {
		p.t.Error(err)
		return nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return numbers(text)
}

// numbers reads the lines that start with a name and a number.
func numbers(text []byte) map[string]float64 {
	found := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			found[fields[0]], _ = strconv.ParseFloat(fields[1], 64)
		}
	}
	return found
}

// A footprint has no goroutines for the pacing proxy, which has no metrics.
type footprint struct{ residentMiB, goroutines, descriptors float64 }

func (p *process) footprint() footprint {
	proc := fmt.Sprintf("/proc/%d/", p.cmd.Process.Pid)
	status, err := os.ReadFile(proc + "status")
	check(p.t, err)
	open, err := os.ReadDir(proc + "fd")
	check(p.t, err)
	f := footprint{residentMiB: numbers(status)["VmRSS:"] / 1024, descriptors: float64(len(open))}
	if p.Admin != "" {
		f.goroutines = p.metrics()["go_goroutines"]
	}
	return f
}

// footprints are each process's, in the order that they were taken.
type footprints map[*process][]footprint

func (all footprints) take(s *site) {
	processes := append([]*process{s.pace}, s.gateways...)
	for _, sh := range s.shops() {
		processes = append(processes, sh.nodes...)
	}
	for _, p := range processes {
		all[p] = append(all[p], p.footprint())
	}
}

// judge leaves room for idle connections and uncollected garbage. In a full run, a leak
// by any one kind of client would be far larger. A gateway collects so seldom that its
// heap takes minutes to fill, so memory is compared from the run's second quarter to its last.
func (all footprints) judge(t *testing.T) {
	for p, taken := range all {
		quarter := len(taken) / 4
		first, last := taken[0], taken[len(taken)-1]
		early, late := medianMiB(taken[quarter:2*quarter+1]), medianMiB(taken[len(taken)-1-quarter:])
		t.Logf("%s: %.1f to %.1f MiB, %v to %v goroutines, %v to %v descriptors", p.name,
			early, late, first.goroutines, last.goroutines, first.descriptors, last.descriptors)
		if late > early+16 || last.goroutines > first.goroutines+30 || last.descriptors > first.descriptors+30 {
			t.Errorf("%s grew", p.name)
		}
	}
}

func medianMiB(taken []footprint) float64 {
	bySize := func(a, b footprint) int { return cmp.Compare(a.residentMiB, b.residentMiB) }
	return slices.SortedFunc(slices.Values(taken), bySize)[len(taken)/2].residentMiB
}
