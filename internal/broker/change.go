package broker

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
)

// A configuration is what is in force. It is replaced whole, under Broker.changing.
type configuration struct {
	settings config.Settings
	logins   *access.Logins
	catalog  catalog
	// In a cluster the catalog follows from shared and the file, which hides some.
	shared sharedObjects
	hidden catalog
	// troubles are the standing warnings, and needRestart the keys that the last reload could not change.
	troubles, needRestart []string
	reloadError           error
}

// A change takes the broker from one configuration to the next.
type change struct {
	next           configuration
	deleted        *item // if that is all that it does
	discardSharers bool
	starting       bool
	// committed is set for one that the cluster has made, and that a node cannot refuse.
	committed bool
	// commit puts in force whatever else goes with it, once nothing can refuse it.
	commit func()
	// warnings say what the change brings about; apply adds to them.
	warnings []string

	old       map[string]item
	declared  []declaration
	retracted []item
}

type declaration struct {
	item
	spec engine.Spec
}

// apply makes a change, all or nothing.
func (b *Broker) apply(c *change) (err error) {
	current := b.configuration.Load()
	if err := c.plan(current.catalog, b.selectors.Compile); err != nil {
		return err
	}
	c.next.troubles = c.next.standingWarnings()
	if err := b.onLoop(0, func() error { return c.enact(b.engine.Loop(0)) }); err != nil {
		return err
	}
	b.configuration.Store(&c.next)

	if c.commit != nil {
		c.commit()
	}
	if c.next.logins != current.logins || !reflect.DeepEqual(current.catalog.policies(), c.next.catalog.policies()) {
		if !c.starting {
			b.installRules(&c.next)
		}
		err = b.reauthorize()
	}
	c.noteEffects(current)
	b.logWarnings(c.warnings)
	return err
}

// reauthorizeStep is how long a loop checks clients before it serves them again.
const reauthorizeStep = 5 * time.Millisecond

func (b *Broker) reauthorize() error {
	// On all loops first, since a member may be on another than its group.
	if err := b.onEveryLoop(func(i int) { b.engine.Loop(i).ApplyPolicies(b.gate.PolicyTerms) }); err != nil {
		return err
	}
	for i := range b.loops {
		step := inSteps(reauthorizeStep, func(between func()) {
			b.mqtt.Hub(i).Reauthorize(between)
			b.amqp.Hub(i).Reauthorize(between)
		})
		for more := true; more; {
			if err := b.onLoop(i, func() error { more = step(); return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) logWarnings(warnings []string) {
	for _, warning := range warnings {
		b.log.Warn("mind the configuration", "warning", warning)
	}
}

func (c *configuration) standingWarnings() []string {
	warnings := c.catalog.troubles()
	for _, it := range c.hidden {
		warnings = append(warnings, fmt.Sprintf("this node's file hides %v, which was made through the API; delete that one under /ima/v1/configuration", it))
	}
	return warnings
}

// guardsLostIn says in which ways next is open to everyone, and c is not.
func (c *configuration) guardsLostIn(next *configuration) (lost []string) {
	if c.catalog.policies() != nil && next.catalog.policies() == nil {
		lost = append(lost, "no policy is left, so every client may publish and subscribe to anything")
	}
	if c.settings.HasLogins() && !next.settings.HasLogins() {
		lost = append(lost, "no passwords or tokens are configured any more, so clients may connect without them")
	}
	if c.settings.AdminPasswordFile != "" && next.settings.AdminPasswordFile == "" {
		lost = append(lost, "the admin port no longer needs a login")
	}
	return lost
}

func (c *change) noteEffects(current *configuration) {
	c.warnings = append(c.warnings, current.guardsLostIn(&c.next)...)
	if !c.starting && current.catalog.policies() == nil && c.next.catalog.policies() != nil {
		c.warnings = append(c.warnings, "these are the first policies, so clients may now do only what a policy grants")
	}
	known := map[string]bool{}
	for _, trouble := range current.troubles {
		known[trouble] = true
	}
	for _, trouble := range c.next.troubles {
		if !known[trouble] {
			c.warnings = append(c.warnings, trouble)
		}
	}
}

func (b *Broker) installRules(c *configuration) {
	b.gate.Update(c.logins, c.catalog.policies())
	b.engine.SetTopicDefaults(c.settings.TopicDefaults())
}

// plan does off the loops what it can. Every subscription is declared again,
// which costs little if nothing differs, and makes up for an earlier failure.
func (c *change) plan(old catalog, compile func(string) (engine.Selector, error)) error {
	c.old = old.byKey()
	next := c.next.catalog.byKey()
	for _, it := range old {
		if _, stays := next[it.key()]; !stays && it.subscription() != nil {
			c.retracted = append(c.retracted, it)
		}
	}
	for _, it := range c.next.catalog {
		// Other nodes declare their own files' subscriptions, with their own policies.
		if it.subscription() == nil || c.next.settings.Clustered() && it.source != api.FromAPI && !it.inOwnFile() {
			continue
		}
		s, policies := *it.subscription(), config.Objects{}
		if before := c.old[it.key()].subscription(); before != nil && c.committed && (before.Selector != s.Selector || before.Filter() != s.Filter()) {
			c.retracted = append(c.retracted, it) // this node missed its deletion
		} else if before != nil && before.Selector != s.Selector {
			return api.Errorf(api.BadValue, "%v: its selector is %q, and cannot change; %s", it, before.Selector, renameAdvice)
		}
		if policy, found := next[it.policyKey()]; found {
			policies = append(policies, policy.Object)
		} else {
			s.SubscriptionPolicy, s.TopicPolicy = "", ""
		}
		spec, err := policies.Spec(&s, compile)
		if err != nil {
			return api.Errorf(api.BadValue, "%v", err)
		}
		c.declared = append(c.declared, declaration{it, spec})
	}
	return nil
}

const renameAdvice = "use another name, or delete the subscription first"

// check runs on a loop, and changes nothing.
func (c *change) check(loop *engine.Loop) error {
	for _, d := range c.declared {
		err := loop.CheckDeclaration(d.spec)
		switch {
		case err == nil, errors.Is(err, engine.ErrNoMajority):
		case !errors.Is(err, engine.ErrStoreFull) && !errors.Is(err, engine.ErrMemoryFull):
			return api.Errorf(api.BadValue, "%v exists with another filter, selector, QoS filter or exclusiveness, which cannot change%s; %s",
				d.item, c.formerFilter(d), renameAdvice)
		case !c.starting && c.old[d.key()].Object == nil: // only a running broker can be drained
			return api.Errorf(api.Unavailable, "%v cannot be made: %v", d.item, err)
		}
	}
	return nil
}

// enact runs on a loop, and checks all before it changes anything. In a cluster
// it leaves durable subscriptions to converge.
func (c *change) enact(loop *engine.Loop) error {
	if !c.committed {
		if err := c.check(loop); err != nil {
			return err
		}
	}
	clustered := c.next.settings.Clustered()
	if clustered {
		c.retracted = slices.DeleteFunc(c.retracted, item.durable)
		c.declared = slices.DeleteFunc(c.declared, declaration.durable)
	}
	for _, it := range c.retracted {
		// Only a lone deletion discards sharers, so nothing has changed before its refusal.
		if err := loop.Retract(it.subscription().Key(), c.discardSharers); errors.Is(err, engine.ErrInUse) {
			return api.Errorf(api.InUse, "%v", err)
		}
	}
	if !clustered {
		c.next.catalog.write(loop.Journal(), c.old)
	}
	for _, d := range c.declared {
		if err := loop.Declare(d.spec); err != nil {
			c.next.troubles = append(c.next.troubles, unmetWarning(d.item, err))
		}
	}
	return nil
}

func unmetWarning(it item, err error) string {
	return fmt.Sprintf("%v is not in force: %v; a reload tries again", it, err)
}

func (c *change) formerFilter(d declaration) string {
	if before := c.old[d.key()].subscription(); before != nil && before.Filter() != d.spec.Filter {
		return fmt.Sprintf(" (its filter is %q)", before.Filter())
	}
	return ""
}

// applyDurably is apply for a running broker.
func (b *Broker) applyDurably(c *change) (warnings []string, err error) {
	if err := b.apply(c); err != nil {
		return nil, err
	}
	return c.warnings, b.sync()
}

// amend makes the change that build derives from the configuration in force. In a cluster it may call build again.
func (b *Broker) amend(build func(*configuration) (*change, error)) (warnings []string, err error) {
	if b.cluster != nil {
		return b.amendShared(build)
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	c, err := build(b.configuration.Load())
	if err != nil {
		return nil, err
	}
	return b.applyDurably(c)
}

// Warnings implements admin.Backend.
func (b *Broker) Warnings() (warnings []string) {
	const most = 100
	c := b.configuration.Load()
	if c.reloadError != nil {
		warnings = append(warnings, fmt.Sprintf("the last reload was refused: %v", c.reloadError))
	}
	troubles := slices.Concat(c.troubles, b.unmetDeclarations())
	warnings = slices.Concat(warnings, restartWarning(c.needRestart), troubles[:min(len(troubles), most)])
	if len(troubles) > most {
		warnings = append(warnings, fmt.Sprintf("and %d more, which are in the log", len(troubles)-most))
	}
	return warnings
}
