package console

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A tab is a page in a window of its own, used through the mouse and keyboard.
// An uncaught exception or a breach of the content security policy fails the test.
type tab struct {
	t               *testing.T
	browser         *chromium
	target, session string
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	p := &tab{t: t, browser: sharedChromium(t)}
	var reply struct{ TargetID, SessionID string }
	p.call("Target.createTarget", object{"url": "about:blank", "newWindow": true}, &reply)
	p.call("Target.attachToTarget", object{"targetId": reply.TargetID, "flatten": true}, &reply)
	p.target, p.session = reply.TargetID, reply.SessionID
	t.Cleanup(p.close)
	p.call("Runtime.enable", nil, nil)
	p.call("Log.enable", nil, nil)
	p.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	p.resize(1280, 800)
	p.visit(url)
	return p
}

func openConsole(t *testing.T, b *rig.Broker, route string) *tab {
	t.Helper()
	return openTab(t, "http://"+b.Admin+"/#/"+route)
}

func (p *tab) close() {
	for _, event := range p.browser.seen(p.session, "Runtime.exceptionThrown") {
		p.t.Errorf("the page threw: %s", event)
	}
	for _, event := range p.browser.seen(p.session, "Log.entryAdded") {
		if strings.Contains(event, "Content Security Policy") {
			p.t.Errorf("the page broke its policy: %s", event)
		}
	}
	if p.t.Failed() {
		p.t.Logf("the page showed:\n%.3000s", p.texts("body"))
	}
	_ = p.browser.call("", "Target.closeTarget", object{"targetId": p.target}, nil)
}

func (p *tab) call(method string, params object, result any) {
	p.t.Helper()
	if err := p.browser.call(p.session, method, params, result); err != nil {
		p.t.Fatal(err)
	}
}

// eval applies a JavaScript function to args, and awaits its result.
func eval[T any](p *tab, function string, args ...any) T {
	p.t.Helper()
	list, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		p.t.Fatal(err)
	}
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails *struct{ Exception struct{ Description string } }
	}
	p.call("Runtime.evaluate", object{"expression": fmt.Sprintf("(%s)(...%s)", function, list), "awaitPromise": true, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		p.t.Fatalf("%s threw %s", function, reply.ExceptionDetails.Exception.Description)
	}
	return reply.Result.Value
}

// visit loads a document anew, even if only its fragment differs.
func (p *tab) visit(url string) {
	p.t.Helper()
	for _, step := range []string{"about:blank", url} {
		p.call("Page.navigate", object{"url": step}, nil)
	}
	p.await("the page to load", `() => location.protocol !== 'about:' && document.readyState === 'complete'`)
}

func (p *tab) reload() {
	p.t.Helper()
	p.visit(eval[string](p, `() => location.href`))
}

func (p *tab) resize(width, height int) {
	p.t.Helper()
	p.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (p *tab) await(what, condition string, args ...any) {
	p.t.Helper()
	rig.Eventually(p.t, what, func() bool { return eval[bool](p, condition, args...) })
}

// texts is what each visible match of a selector shows, with runs of white space as one space.
func (p *tab) texts(selector string) []string {
	p.t.Helper()
	return eval[[]string](p, `selector => [...document.querySelectorAll(selector)]
		.filter(e => e.checkVisibility()).map(e => e.innerText.replace(/[ \t\n]+/g, ' ').trim())`, selector)
}

// see waits for a match of a selector that shows a text.
func (p *tab) see(selector, text string) {
	p.t.Helper()
	rig.Eventually(p.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		return slices.ContainsFunc(p.texts(selector), func(shown string) bool { return strings.Contains(shown, text) })
	})
}

// seeExactly waits until the matches of a selector show these texts, in order.
func (p *tab) seeExactly(selector string, texts ...string) {
	p.t.Helper()
	rig.Eventually(p.t, fmt.Sprintf("%s to be %q", selector, texts), func() bool { return slices.Equal(p.texts(selector), texts) })
}

type point struct{ X, Y float64 }

// hover moves the mouse to the link or button with a label, inside the first match of scope that has a text.
func (p *tab) hover(scope, text, label string) (at *point) {
	p.t.Helper()
	rig.Eventually(p.t, fmt.Sprintf("the mouse to be on %q in %s %q", label, scope, text), func() bool {
		const find = `(scope, text, label) => [...document.querySelectorAll(scope)].filter(e => e.textContent.includes(text))
			.flatMap(e => [...e.querySelectorAll('a, button, label')]).find(e => e.checkVisibility() && e.textContent.trim() === label)`
		at = eval[*point](p, `(...args) => {
			const target = (`+find+`)(...args);
			target?.scrollIntoView({block: 'nearest'});
			const box = target?.getClientRects()[0];
			return box && {X: box.x + Math.min(box.width / 2, 20), Y: box.y + box.height / 2};
		}`, scope, text, label)
		if at == nil {
			return false
		}
		p.mouse("mouseMoved", *at)
		return eval[bool](p, `(...args) => (`+find+`)(...args)?.matches(':hover')`, scope, text, label)
	})
	return at
}

func (p *tab) mouse(event string, at point) {
	p.t.Helper()
	params := object{"type": event, "x": at.X, "y": at.Y}
	if event != "mouseMoved" {
		params["button"], params["clickCount"] = "left", 1
	}
	p.call("Input.dispatchMouseEvent", params, nil)
}

func (p *tab) clickAt(at point) {
	p.t.Helper()
	p.mouse("mousePressed", at)
	p.mouse("mouseReleased", at)
}

// click also takes the mouse away, since a table holds still under it.
func (p *tab) click(scope, text, label string) {
	p.t.Helper()
	p.clickAt(*p.hover(scope, text, label))
	p.mouse("mouseMoved", point{})
}

// confirm presses a dialog's button, and waits for the dialog to go.
func (p *tab) confirm(verb string) {
	p.t.Helper()
	p.click("dialog", "", verb)
	p.seeExactly("dialog")
}

func (p *tab) press(keys ...string) {
	p.t.Helper()
	for _, key := range keys {
		down := object{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]}
		if key == "Enter" {
			down["text"] = "\r"
		}
		p.call("Input.dispatchKeyEvent", down, nil)
		p.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key}, nil)
	}
}

// write replaces the text of the field that has the focus.
func (p *tab) write(text string) {
	p.t.Helper()
	eval[any](p, `() => document.activeElement.select()`)
	p.call("Input.insertText", object{"text": text}, nil)
}
