package console

import (
	"fmt"
	"testing"
)

const (
	names    = "tbody td:first-child > :first-child"
	backlogs = "tbody td.backlog"
)

func TestOperatorFindsAndClearsABacklog(t *testing.T) {
	b := start(t, "")
	p := openConsole(t, b, "")
	p.see("main", "No subscription has a backlog.")

	leaveDurable(b, "billing", "$share/billing/orders/#")
	leaveDurable(b, "archive", "audit/#")
	worker := b.Paho5("worker", persistent)
	worker.Sub("jobs", 1)
	publish(b, "orders/new", 12)
	publish(b, "audit/login", 3)
	p.seeExactly(names, "/billing/orders/#", "audit/#")
	p.seeExactly(backlogs, "12", "3")
	p.see(".chart", "Backlog Messages 15")
	p.await("the backlog's line", `() => document.querySelectorAll('.chart')[1].querySelector('.line').getBBox().height > 0`)

	p.click("nav", "", "Subscriptions")
	p.click("tr", "jobs", "Delete")
	p.click("dialog", "", "Delete")
	p.see("dialog [role=alert]", "The broker refused")
	p.see("dialog [role=alert]", "CWLNA0018")
	p.click("dialog", "", "Cancel")
	publish(b, "jobs", 1)
	worker.ExpectMessage("message 0")

	p.click("tr", "audit/#", "Delete")
	p.see("dialog", "Name audit/# Owner archive Backlog 3 messages")
	p.confirm("Delete")
	p.seeExactly(names, "/billing/orders/#", "jobs")

	p.click("tr", "billing", "Purge")
	p.press("Enter") // on Cancel
	p.seeExactly("dialog")
	if left := listed(b); len(left) != 2 || left[0].Backlog != 12 {
		t.Fatalf("after a cancelled purge: %+v", left)
	}
	p.click("tr", "billing", "Purge")
	p.confirm("Purge")
	p.see("#toast", "12")
	p.seeExactly(backlogs, "0", "0")

	publish(b, "orders/new", 1)
	billing := b.Paho5("billing", persistent)
	billing.ExpectMessage("message 0")
	if left := listed(b); len(left) != 2 || left[0].Dropped != 12 {
		t.Fatalf("after the purge: %+v", left)
	}
}

func TestDetailShowsAndChangesASubscription(t *testing.T) {
	b := start(t, "")
	leaveDurable(b, "billing", "$share/billing/orders/#")
	publish(b, "orders/new", 2)
	b.Paho5("binary").Pub("orders/raw", 1, "\xff\x00\x01")
	p := openConsole(t, b, "subscriptions")
	p.click("tbody", "", "/billing/orders/#")
	p.see(".tiles", "Backlog 3")
	p.click("main", "", "Peek")
	p.seeExactly("pre", "message 0", "message 1", "ff 00 01")

	p.click("main", "", "Change")
	p.click("dialog", "", "Max messages")
	p.write("lots")
	p.press("Enter")
	p.see("dialog [role=alert]", "Max messages must be a whole number")
	p.write("5000")
	p.confirm("Save")
	p.see(".facts", "Max messages 5,000")

	p.click("main", "", "Purge")
	p.confirm("Purge")
	p.see(".facts", "deleted 3")
	b.Paho5("billing", persistent)
	p.click(".members", "", "billing")
	p.seeExactly(names, "billing")
}

func TestLinksOutliveAReloadAndARestart(t *testing.T) {
	b := start(t, "")
	var filters []string
	for i := range 60 {
		filters = append(filters, fmt.Sprintf("b/%02d", i))
	}
	leaveDurable(b, "many", append(filters, "other")...)
	p := openConsole(t, b, "subscriptions?Sort=nonsense&Page=99")
	p.see(".range", "51–61 of 61")
	p.press("/")
	p.write("B/")
	p.see(".range", "1–50 of 60")
	p.click("thead", "", "Subscription")
	p.click("thead", "", "Subscription")
	p.see(names+":is(tr:first-child *)", "b/59")
	p.click(".foot", "", "Next")
	p.see(".range", "51–60 of 60")
	p.reload()
	p.seeExactly(names, "b/09", "b/08", "b/07", "b/06", "b/05", "b/04", "b/03", "b/02", "b/01", "b/00")

	publish(b, "b/07", 4)
	p.click("tbody", "", "b/07")
	p.see(".tiles", "Backlog 4")
	link := eval[string](p, `() => location.hash`)
	b.Stop()
	p.see("#outage", "The broker does not answer.")
	b.Restart()
	p.visit("http://" + b.Admin + "/" + link)
	p.see(".tiles", "Backlog 4")
	p.click("main", "", "Delete")
	p.confirm("Delete")
	p.see(".range", "of 60")
	p.visit("http://" + b.Admin + "/" + link)
	p.see("main", "This subscription does not exist")
}
