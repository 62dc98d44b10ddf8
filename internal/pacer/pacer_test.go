package pacer

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestARestFollowsEachStretchOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		start := time.Now()
		for range 31 {
			p.Step()
			time.Sleep(stretch / 3)
		}
		if rested := time.Since(start) - 31*stretch/3; rested != 10*rest {
			t.Errorf("rested for %v", rested)
		}
	})
}
