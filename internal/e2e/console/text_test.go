package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const markup = `<img src=x onerror="document.title='ran'"><b>bold`

const openPolicy = `
[[TopicPolicy]]
Name = "open"
ClientID = "*"
Topic = "*"
ActionList = "Publish,Subscribe"
`

func TestClientsTextStaysText(t *testing.T) {
	b := start(t, "")
	leaveDurable(b, markup, markup+"/#")
	b.Paho5("abc\u202efed\u200b ").PubWith(&paho.Publish{
		Topic: markup + "/\u2066", QoS: 1, Payload: []byte(markup + "\x1b[2J\x00\r\nnext"),
		Properties: &paho.PublishProperties{ContentType: markup, User: paho.UserProperties{{Key: markup, Value: markup}}},
	})
	p := openConsole(t, b, "clients")
	noElements := func() {
		t.Helper()
		if eval[bool](p, `() => document.querySelector(':is(main, dialog) :is(img, b)') !== null || document.title === 'ran'`) {
			t.Fatal("a client's text became elements")
		}
	}
	p.seeExactly(names, markup, "abcU+202EfedU+200BU+0020")
	p.click("tr", markup, "Delete session")
	p.see("dialog", markup)
	noElements()
	p.press("Escape")

	p.click("tr", markup, "1")
	p.see(".chip", markup[:20])
	p.click("tbody", "", markup+"/#")
	p.click("main", "", "Peek")
	p.seeExactly("h1", markup+"/#")
	p.seeExactly(".message strong", markup+"/U+2066")
	p.seeExactly(".properties > span", "Content type: "+markup, markup+" = "+markup)
	p.seeExactly("pre", markup+`U+001B[2JU+0000\r next`)
	noElements()
}

// awkward is a name that a URL would mangle.
const awkward = "/a//b/../%2F ?x=1&y/+/#"

func TestAwkwardNamesWorkInEveryAction(t *testing.T) {
	b := start(t, "")
	p := openConsole(t, b, "clients")
	for _, name := range []string{"..", awkward} {
		leaveDurable(b, name, name)
		publish(b, strings.NewReplacer("+", "x", "#", "y").Replace(name), 1)
		p.click("nav", "", "Subscriptions")
		p.seeExactly("h1", "Subscriptions") // the page before has a search field too
		p.press("/")
		p.write(name)
		p.await("the search to be in the address", `() => location.hash.includes('Search')`)
		p.reload()
		p.click("tbody", "", name)
		eval[any](p, `() => history.replaceState(null, '', location.hash.replace(/&ID=.*/, ''))`) // as after a restart
		p.reload()
		p.click("main", "", "Peek")
		p.seeExactly("pre", "message 0")
		p.click("main", "", "Purge")
		p.confirm("Purge")
		p.see(".tiles", "Backlog 0")
		p.click("main", "", "Delete")
		p.confirm("Delete")
		p.see("main", "There are no subscriptions yet.")

		client := b.Connect(rig.Persistent(rig.V311, name))
		p.click("nav", "", "Clients")
		p.click("tr", name, "Disconnect")
		p.confirm("Disconnect")
		client.ExpectClose()
		p.click("tr", name, "Delete session")
		p.confirm("Delete")
		p.see("main", "No client is connected, and no session is kept.")
	}
}

func TestPoliciesAreListedInOrderAndDeleted(t *testing.T) {
	b := start(t, openPolicy)
	// JavaScript's objects would put these numbers first, and in the other order.
	added := []string{"10", "2", `"quoted": \`, markup, awkward}
	for _, name := range added {
		body, err := json.Marshal(object{"TopicPolicy": object{name: object{"UserID": "ann", "Topic": "t/*", "ActionList": "Publish", "MaxMessages": 77}}})
		if err != nil {
			t.Fatal(err)
		}
		b.MustAPI(http.MethodPost, "/ima/v1/configuration", string(body), nil)
	}
	p := openConsole(t, b, "policies")
	p.seeExactly(names, append([]string{"open"}, added...)...)
	p.see("tr", "UserID ann Publish Topic t/* MaxMessages 77")
	p.click("tr", awkward, "Delete")
	p.confirm("Delete")
	p.seeExactly(names, append([]string{"open"}, added[:4]...)...)

	rig.WriteFile(t, b.Config, "no_such_key = 1\n")
	p.click("main", "", "Reload configuration")
	p.click("dialog", "", "Reload")
	p.see("dialog [role=alert]", "no_such_key")
	p.press("Escape")
	p.click("#health", "", "1 warning")
	p.see(".warnings", "no_such_key")
}
