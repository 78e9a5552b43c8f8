package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

// failure is the answer's error as a reply, which names the node if that was silent.
func (a answer[T]) failure() error {
	if a.err == nil || codeOf(a.err) != "" {
		return a.err
	}
	return api.Errorf(api.Unavailable, "node %s: %v", a.node.Name, a.err)
}

// combine makes one outcome of the nodes'. It is a success only if all that
// have the thing changed it, and otherwise says what each did.
func combine(answers []answer[api.Outcome]) (outcome api.Outcome, _ error) {
	concerned := slices.DeleteFunc(slices.Clone(answers), func(a answer[api.Outcome]) bool { return codeOf(a.err) == api.NotFound })
	if len(concerned) == 0 {
		return outcome, answers[0].err
	}
	var changed, failures []string
	var code api.Code
	alike := true
	for _, a := range concerned {
		if a.err != nil {
			code, failures = cmp.Or(code, codeOf(a.failure())), append(failures, fmt.Sprintf("node %s: %v", a.node.Name, a.err))
			alike = alike && a.failure().Error() == fmt.Sprint(concerned[0].failure())
			continue
		}
		if changed = append(changed, a.node.Name); a.value.Purged != nil && outcome.Purged != nil {
			a.value = purgeOutcome(*outcome.Purged + *a.value.Purged)
		}
		warnings := outcome.Warnings
		for _, warning := range a.value.Warnings {
			warnings = append(warnings, fmt.Sprintf("node %s: %s", a.node.Name, warning))
		}
		outcome = a.value
		outcome.Warnings = warnings
	}
	switch {
	case failures == nil:
		outcome.Nodes = changed
		return outcome, nil
	case changed != nil:
		return outcome, api.Errorf(code, "done only on %s; %s", nodeNames(changed), strings.Join(append(failures, outcome.Warnings...), "; "))
	case alike:
		return outcome, concerned[0].failure()
	}
	return outcome, api.Errorf(code, "%s", strings.Join(failures, "; "))
}

// whereverItIs changes something that as a rule only one node has. Once that
// is done, a silent node is worth only a warning.
func (c *call) whereverItIs(r nodeRequest) (any, error) {
	reachable, gaps := c.reachable()
	if reachable == nil {
		return nil, errMissing(gaps, "nothing is changed")
	}
	outcome, err := combine(ask[api.Outcome](c, reachable, func(int) nodeRequest { return r }))
	switch {
	case gaps.Missing == nil:
	case codeOf(err) == api.NotFound:
		err = errMissing(gaps, "nothing is changed; on the others, "+err.Error())
	default:
		outcome.Warnings = append(outcome.Warnings, errMissing(gaps, "nothing is changed there").Error())
	}
	return outcome, err
}

// reachable finds which nodes answer, sooner than a change would and without doubt about its fate.
func (c *call) reachable() (nodes []api.Node, gaps api.Gaps) {
	answers, gaps := answered(c.reports())
	for _, a := range answers {
		nodes = append(nodes, a.node)
	}
	return nodes, gaps
}

// deleteNamedInCluster deletes a durable subscription here, since every node has it.
func (c *call) deleteNamedInCluster() (any, error) {
	id, err := c.nodes.DurableNamed(c.PathValue("ClientID"), c.PathValue("SubName"))
	if err != nil {
		return nil, err
	}
	if id != "" {
		return done(subscriptionDeleted, nil, c.backend.DeleteSubscription(id))
	}
	return c.whereverItIs(nodeRequest{method: remove, path: "/named" + c.escaped("ClientID", "SubName")})
}

func (c *call) escaped(pathValues ...string) (path string) {
	for _, name := range pathValues {
		path += "/" + url.PathEscape(c.PathValue(name))
	}
	return path
}

func clientInCluster(path string) handler {
	return func(c *call) (any, error) {
		return c.whereverItIs(nodeRequest{method: remove, path: path, query: url.Values{"ClientID": {c.clientID()}}})
	}
}

// reloadCluster goes on without a node that is missing: revoking a login must not wait for one.
func (c *call) reloadCluster() (any, error) {
	outcome, err := combine(askAll[api.Outcome](c, nodeRequest{method: post, path: "/reload", query: c.query}))
	outcome.Message = "The configuration is reloaded on " + nodeNames(outcome.Nodes) + "."
	return outcome, err
}
