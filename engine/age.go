package engine

import (
	"slices"
	"time"
)

// An age says that the entries before a position were there at some time.
type age struct {
	before uint64
	at     int64 // Unix ms
}

const agesMax = 64

// noteAge is called about once a second, since entries carry no time.
func (s *subscription) noteAge() {
	if s.feed != nil || s.care == nil && s.backlog.ReadyLen() == 0 && s.loop.clock-s.movedAt < time.Second {
		return
	}
	c := s.needCare()
	c.ages = s.liveAges()
	if n := len(c.ages); s.backlog.Len() == 0 || n > 0 && c.ages[n-1].before == s.backlog.Tail() {
		return
	}
	if len(c.ages) == agesMax {
		for i := range agesMax / 2 {
			c.ages[i] = age{c.ages[2*i+1].before, c.ages[2*i].at}
		}
		c.ages = c.ages[:agesMax/2]
	}
	c.ages = append(c.ages, age{s.backlog.Tail(), s.loop.nowMilli()})
}

func (s *subscription) liveAges() []age {
	oldest, e, _ := s.backlog.Next(0)
	return slices.DeleteFunc(s.care.ages, func(a age) bool { return e == nil || a.before <= oldest })
}
