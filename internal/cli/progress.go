package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A replayProgress shows one bar for reading and then another for deciding.
type replayProgress struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

func newReplayProgress(stderr, each io.Writer, size int64) *replayProgress {
	p := &replayProgress{out: io.Discard}
	if isTerminal(stderr) && !isTerminal(each) {
		p.out = stderr
	}
	p.start("Reading", size)
	return p
}

func (p *replayProgress) start(stage string, total int64) {
	if total == 0 { // the bar takes only a positive or an unknown total
		total = -1
	}
	p.bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(stage), progressbar.OptionSetWriter(p.out),
		progressbar.OptionSetVisibility(p.out != io.Discard), progressbar.OptionShowBytes(stage == "Reading"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// Write counts bytes as read. A live log outgrows its bar, which is no failure.
func (p *replayProgress) Write(read []byte) (int, error) {
	_ = p.bar.Add(len(read))
	return len(read), nil
}

func (p *replayProgress) decided(done, total int64) {
	if done == 0 {
		_ = p.bar.Finish()
		p.start("Deciding", total)
	}
	_ = p.bar.Set64(done)
}
