package client

import (
	"testing"
	"time"
)

const quickSeeds = 3

// each runs check on every example and contender.
func each(t *testing.T, contenders []contender, check func(*testing.T, contract, contender)) {
	for _, name := range examples {
		for _, who := range contenders {
			t.Run(name+"/"+who.name, func(t *testing.T) { check(t, load(name), who) })
		}
	}
}

func TestWithAPolicyNothingIsRefusedOrSlow(t *testing.T) {
	each(t, withPolicy, func(t *testing.T, c contract, who contender) {
		if worst := sample(t, c, who, false, quickSeeds).worst(); worst.tally != (tally{}) || worst.slowdown > 1.1 {
			t.Errorf("the worst run had %+v", worst)
		}
	})
}

func TestWithNoOptionsARefusalIsOnlyToLearnTheReset(t *testing.T) {
	each(t, unconfigured, func(t *testing.T, c contract, who contender) {
		allowed := int64(windows)
		if c.saysReset() {
			allowed = 0
		}
		if worst := sample(t, c, who, false, quickSeeds).worst(); worst.Lost > 0 || worst.Refused > allowed {
			t.Errorf("the worst run had %+v; %d refusals are allowed", worst, allowed)
		}
	})
}

func TestAStrangerCostsATenthOfTheRefusalsOfRetrying(t *testing.T) {
	each(t, []contender{withPolicy[1], withPolicy[2], unconfigured[1]}, func(t *testing.T, c contract, who contender) {
		got, peer := sample(t, c, who, true, quickSeeds).total(), sample(t, c, retrying, true, quickSeeds).total()
		if got.Lost > 0 || got.Refused*10 > peer.Refused {
			t.Errorf("pace had %+v, and go-retryablehttp %+v", got, peer)
		}
	})
}

func TestIdeal(t *testing.T) {
	for _, tt := range []struct {
		name, example string
		who           contender
		in            conditions
		want          time.Duration
	}{
		{"the third window opens", "tiered", retrying, conditions{elapsed: 20 * time.Second, left: 200}, 100 * time.Second},
		{"the sixth window opens", "tiered", retrying, conditions{left: 100}, 5 * time.Minute},
		{"one goroutine takes a while", "tiered", withPolicy[0], conditions{roundTrip: time.Second / 10, left: 200}, 140 * time.Second},
		{"half of the quota, spread", "by-address", withPolicy[1], conditions{left: 120}, 359 * time.Second},
	} {
		if got := load(tt.example).ideal(tt.who, tt.in); got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}
