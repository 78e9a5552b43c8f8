package console

import (
	"strings"
	"syscall"
	"testing"
)

func TestRefreshLeavesTheUserAlone(t *testing.T) {
	b := start(t, "")
	leaveDurable(b, "client", "first", "second")
	publish(b, "first", 2)
	p := openConsole(t, b, "subscriptions")

	// The second overtakes the first while the mouse is on the first's button.
	at := p.hover("tr", "first", "Purge")
	publish(b, "second", 3)
	p.seeExactly(backlogs, "2", "3")
	p.clickAt(*at)
	p.see("dialog", "Name first")

	publish(b, "second", 1)
	p.seeExactly(backlogs, "2", "4")
	p.seeExactly("dialog :focus", "Cancel")
	p.mouse("mouseMoved", point{})
	p.press("Escape", "Tab")
	publish(b, "second", 1)
	p.seeExactly(backlogs, "2", "5")
	p.seeExactly("tr:first-child :focus", "Delete")

	eval[any](p, `() => { document.activeElement.blur(); getSelection().selectAllChildren(document.querySelector('td.backlog strong')) }`)
	publish(b, "first", 1)
	publish(b, "second", 1)
	p.seeExactly(backlogs, "2", "6")
	if got := eval[string](p, `() => String(getSelection())`); got != "2" {
		t.Errorf("the selection became %q", got)
	}

	p.press("/")
	p.seeExactly(backlogs, "6", "3")
	p.await("the search field to have the focus", `() => document.activeElement.type === 'search'`)
}

func TestRefreshStopsInAHiddenTab(t *testing.T) {
	b := start(t, "")
	p := openConsole(t, b, "")
	p.see("#health", "Live")
	eval[any](p, `() => {
		const original = fetch;
		window.hiddenRequests = 0;
		window.fetch = (...args) => (hiddenRequests += document.hidden, original(...args));
	}`)
	var window struct{ WindowID int }
	p.call("Browser.getWindowForTarget", nil, &window)
	setWindow := func(state string) {
		p.call("Browser.setWindowBounds", object{"windowId": window.WindowID, "bounds": object{"windowState": state}}, nil)
	}
	p.call("Emulation.setFocusEmulationEnabled", object{"enabled": false}, nil)
	setWindow("minimized")
	p.await("the tab to be hidden", `() => document.hidden`)
	// The page's own clock is used, since its timers are the ones that must not fire.
	requests := eval[int](p, `() => new Promise(resolve => setTimeout(() => resolve(hiddenRequests), 2500))`)
	if requests != 0 {
		t.Errorf("the hidden tab made %d requests", requests)
	}
	b.Raw("late")
	setWindow("normal")
	p.see(".tiles", "Clients 1")
}

func TestConsoleRecoversWhenTheBrokerAnswersAgain(t *testing.T) {
	b := start(t, "")
	p := openConsole(t, b, "")
	p.see("#health", "Live")
	b.Signal(syscall.SIGSTOP)
	func() {
		defer b.Signal(syscall.SIGCONT)
		p.see("#outage", "The broker does not answer. What you see is from")
	}()
	b.Raw("late")
	p.see(".tiles", "Clients 1")
	p.seeExactly("#outage .notice")
}

func TestPagesFitANarrowWindow(t *testing.T) {
	b := start(t, openPolicy)
	long := strings.Repeat("long", 100)
	leaveDurable(b, long, long)
	publish(b, long, 1)
	p := openConsole(t, b, "")
	p.resize(360, 700)
	fits := func(selector, text string) {
		t.Helper()
		p.see(selector, text)
		if !eval[bool](p, `() => document.documentElement.scrollWidth <= innerWidth`) {
			t.Errorf("%s scrolls sideways", eval[string](p, `() => document.title`))
		}
	}
	fits(names, "long")
	for _, page := range [][2]string{{"Policies", "open"}, {"Clients", "long"}, {"Subscriptions", "long"}} {
		p.click("nav", "", page[0])
		p.see("h1", page[0])
		fits(names, page[1])
	}
	p.click("tbody", "", long[:200]+"…")
	fits(".facts", long)
}
