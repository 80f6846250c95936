package filestore

import "github.com/cupo/cupo/internal/inmem"

// rewriteStep is the least number of records that one save copies for a rewrite.
const rewriteStep = 100_000

// A saver appends what has changed to the file's log. When a third of the log
// is out of date, it rewrites it: it appends the whole table, a little with each
// save, and then drops all that came before.
type saver struct {
	file    *file
	memory  *inmem.Store
	records int64 // in the log
	rewinds int64 // that the log has followed

	rewrite *rewrite // nil unless one is under way
	// missedChanges says that the log will be right again only after a rewrite.
	missedChanges bool
}

type rewrite struct {
	from    uint64 // its first chunk
	part    int    // the next to copy
	records int64  // appended since it began
}

func newSaver(f *file, memory *inmem.Store, records int64) saver {
	for journal, part := memory.Journal(), 0; part < journal.Parts(); part++ {
		journal.Read(part, false, func(inmem.Record) {}) // what was loaded is saved already
	}
	memory.Journal().Resume(f.latest)
	return saver{file: f, memory: memory, records: records}
}

// save writes the changes, in one transaction. busy says that there may soon be
// more to do, even if nothing else changes.
func (s *saver) save() (busy bool, err error) {
	live := s.memory.Stats().Callers
	if s.rewrite == nil && (s.missedChanges || s.records > live+live/2) {
		s.rewrite = &rewrite{from: s.file.next}
	}

	var b batch
	journal, r := s.memory.Journal(), s.rewrite
	var copied, latest int64
	for part := range journal.Parts() {
		// A rewrite keeps pace with the changes, or it would never end.
		whole := r != nil && part == r.part && (s.missedChanges || copied < max(rewriteStep, (s.records-live)/2))
		before := b.records
		latest = max(latest, journal.Read(part, whole, b.add))
		if whole {
			r.part, copied = part+1, copied+b.records-before
		}
	}
	if rewinds := journal.Rewinds(); rewinds != s.rewinds {
		s.rewinds, s.rewrite, s.missedChanges = rewinds, nil, true
		return s.save()
	}
	done := r != nil && r.part == journal.Parts()
	if b.records == 0 && !done {
		return r != nil, nil
	}

	first := s.file.first
	if done {
		first = r.from
	}
	if err := s.file.append(b.chunks(), first, latest); err != nil {
		s.rewrite, s.missedChanges = nil, true
		return true, err
	}
	s.records += b.records
	if r != nil {
		r.records += b.records
	}
	if done {
		s.records, s.rewrite, s.missedChanges = r.records, nil, false
		s.file.shrink()
	}
	return true, nil
}
