package main

import (
	"testing"

	"github.com/cupo/cupo"
	"github.com/cupo/cupo/internal/testkit/redistest"
)

func TestAnyNodeTellsOfARefusalAndErasesIt(t *testing.T) {
	usePolicy(t, "name: shop"+supportPolicy)
	redis, id := "--store="+redistest.Start(t).URL, cupo.KeyID(customer)
	busy, idle := openDesk(t, t.TempDir(), redis), openDesk(t, t.TempDir(), redis)
	busy.answers(200, 200, 429)
	busy.run(0, "history $KEY --refusals", "Caller: "+id, "1 hour - 2 of 2 limit")
	idle.run(0, "usage", id+" hour 1h 2 2 0", "LIMIT "+id+" 1 hour")
	idle.run(0, "history --by window --from 1h", id+" - day", " 2 0 0")
	idle.run(0, "history $KEY --csv", "caller,name,limit,start,end,used,estimated,refused "+id+",,day,")
	idle.run(2, "history --from 2027-02 --to 2027-01", "--from must be before --to")
	idle.run(0, "history $KEY --forget", "erased")
	busy.run(0, "history --to 2200-01", "There is no history")
}

func TestShadowModeRefusesOnlyTheBlocked(t *testing.T) {
	usePolicy(t, supportPolicy)
	d := openDesk(t, t.TempDir(), "--shadow")
	d.answers(200, 200, 200)
	d.run(0, "override $KEY --blocked")
	d.answers(403)
	d.run(0, "history $KEY --refusals", "1 hour (shadow) - 2 of 2", "1 (blocked)")
}
