package engine_test

import (
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/cupo/cupo/internal/core/engine"
	records "github.com/cupo/cupo/internal/core/history"
)

func TestLinesThatWaitForAStalledReaderKeepNoRequestInMemory(t *testing.T) {
	reader, writer := io.Pipe()
	log := records.NewLog(writer, true, slog.New(slog.DiscardHandler))
	defer log.Close()
	defer reader.Close()
	a := serve(t, "limits: {day: {quota: 1, window: 1d}}", func(c *engine.Config) { c.Log = log })

	const requests, size = 500, 60_000
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for range requests {
		a.send("GET /", "X-Request-Id: "+strings.Repeat("x", size))
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if each := (int64(after.HeapAlloc) - int64(before.HeapAlloc)) / requests; each > size/10 {
		t.Errorf("each line holds %d bytes", each)
	}
}
