package account

import "time"

// An answer that repeats the last one only makes its record younger. Writing those as they
// come would rewrite a whole page for each key, which is work that grows with the
// square of the keys. So they are held, and each page takes its own together.
const (
	// renewEvery is how often the held renewals are written, and old records dropped.
	renewEvery = time.Hour
	// staleAfter is the age of an answer past which the next is written at once. A node
	// that stops loses its renewals, and this bounds how old that leaves a record in use.
	staleAfter = 3 * renewEvery
)

// renew is note for an answer that has not changed.
func (s *saver) renew(who spelling, k *Known) {
	s.queue.Lock()
	lost := s.lost[who]
	if s.archive != nil && !lost {
		hold(s.renewals, who, change{account: k, at: time.Now(), renews: true})
	}
	s.queue.Unlock()
	if lost {
		s.note(who, k)
	}
}

// releaseRenewals has the next save write them.
func (s *saver) releaseRenewals() {
	s.queue.Lock()
	defer s.queue.Unlock()
	for who, c := range s.renewals {
		if _, waits := s.changes[who]; !waits {
			hold(s.changes, who, c)
		}
	}
	s.renewals, s.lost = map[spelling]change{}, map[spelling]bool{}
}

// noteLost takes the renewals that found no record. Since their answers came, another node
// may have revoked or erased it, so it is written again only if the lookup gives it again.
func (s *saver) noteLost(lost []spelling) {
	s.queue.Lock()
	defer s.queue.Unlock()
	for _, who := range lost {
		s.lost[who] = true
	}
}
