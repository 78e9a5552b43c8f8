package config

import (
	"fmt"
	"reflect"
	"slices"
)

// Reloaded returns what a broker that runs with s runs with after a reload of
// next, and the keys whose change waits for a restart. It refuses to take the
// logins from a port that stays open until then.
func (s Settings) Reloaded(next Settings) (_ Settings, needRestart []string, _ error) {
	for _, setting := range All() {
		old, wanted := setting.field(&s), setting.field(&next)
		if !setting.Live && !reflect.DeepEqual(old.Interface(), wanted.Interface()) {
			needRestart = append(needRestart, setting.Key)
			wanted.Set(old)
		}
	}
	var moved bool
	if next.Listeners, moved = reloadedListeners(s.Listeners, next.Listeners); moved {
		needRestart = append(needRestart, listenerTable)
	}
	if fault := next.checkTogether(); fault != nil {
		return Settings{}, nil, fmt.Errorf("the present ports stay open until a restart: %w", fault)
	}
	return next, needRestart, nil
}

// reloadedListeners keeps the open ports, each with its new options if it has any.
func reloadedListeners(open, wanted []Listener) (_ []Listener, moved bool) {
	open, wanted = slices.Clone(open), slices.Clone(wanted)
	for i, old := range open {
		match := slices.IndexFunc(wanted, func(l Listener) bool { return l.Protocol == old.Protocol && l.Address == old.Address })
		if match < 0 {
			moved = true
			continue
		}
		open[i] = wanted[match]
		wanted = slices.Delete(wanted, match, match+1)
	}
	return open, moved || len(wanted) > 0
}
