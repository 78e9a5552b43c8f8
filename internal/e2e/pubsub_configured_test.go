package e2e

import (
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestPubSubTopicDefaults(t *testing.T) {
	s := configurePubSub(t, `
topic = [
	{filter = "one/#", delivery = "any"},
	{filter = "$glob/every*", delivery = "all"},
	{filter = "+/brief", notify = true, time_to_live = "1s"},
]`)
	v3, dead := s.Paho3(rig.V311, "v3"), s.join("dead", deadLetters)
	a, b := s.join("a", "one/x").subscribe("$share/g/everyone", 1), s.join("b", "one/+").subscribe("$share/g/everyone", 1)
	v3.Pub("one/x", 1, "1")
	v3.Pub("one/x", 1, "2")
	wantWords(t, "the messages", append(a.takeSome(1), b.takeSome(1)...), "1 2")
	v3.Pub("everyone", 1, "3")
	a.take("3")
	b.take("3")
	s.publish("one/x", "stated", toAll)
	a.take("stated")
	b.take("stated")

	s.declare("$durable/n/two/brief")
	s.publish("two/brief", "silent", "rota_notify=false")
	lasting := pahoMessage("two/brief", 1, "lasting")
	lasting.Properties.MessageExpiry = new(uint32(3600))
	s.publisher.PubWith(lasting)
	v3.Pub("two/brief", 1, "late")
	dead.takeNotice("two/brief", "late", "expired", "/n/two/brief")
	s.join("c", "$durable/n/two/brief").take("lasting")
	s.expectNoMore(a, b, dead)
}

func TestPubSubConfigurationSetsOptionsForMQTT311(t *testing.T) {
	t.Parallel()
	const options = "rota_selector = \"ok = 'yes'\"\nrota_max_deliveries = 1\nrota_dispatch = 'by-topic'\n"
	for name, file := range map[string]string{
		"administrative": "[[NamedDurableAdminSub]]\nName = '/n/t'\n" + options,
		"policy": "[[TopicPolicy]]\nName = 'topics'\nClientID = '*'\nTopic = '*'\nActionList = 'Publish,Subscribe'\n" +
			"[[SubscriptionPolicy]]\nName = 'shares'\nClientID = '*'\nSubscription = 'n/*'\nActionList = 'Control,Receive'\n" + options,
	} {
		t.Run(name, func(t *testing.T) {
			s := configurePubSub(t, file)
			dead := s.join("dead", "$SYS/failed/#")
			v3 := s.Paho3(rig.V311, "v3", func(o *mqtt.ClientOptions) { o.SetAutoAckDisabled(true) })
			v3.Sub(namedShared, 1)
			s.connect("v5").refuses("by-topic", namedShared, "rota_dispatch=by-key")
			s.publish("t", "unwanted")
			s.publish("t", "poison", "ok=yes")
			v3.ExpectMessage("poison")
			v3.Disconnect(1000)
			dead.takeNotice("t", "poison", "redelivery-limit", "/n/t")
		})
	}
}

func TestPubSubEvictedNoticesAndAFullDeadLetterQueue(t *testing.T) {
	const limited = "[[%s]]\nName = '%s'\nMaxMessages = %d\nMaxMessagesBehavior = '%s'\n"
	s := configurePubSub(t, fmt.Sprintf(limited, "NamedDurableAdminSub", "/n/t", 2, "DiscardOldMessages")+
		fmt.Sprintf(limited, "NamedDurableAdminSub", "/small/$SYS/failed/#", 1, "RejectNewMessages"))
	dead, o := s.join("dead", deadLetters), operator{s.Broker, t}
	s.publishEach("t", "0 1", withNotice)
	for n := range 4 {
		s.publish("t", fmt.Sprint(n+2), withNotice)
		dead.takeNotice("t", fmt.Sprint(n), "evicted", "/n/t")
		o.awaitBacklog("/n/t", 2)
	}
	s.join("c", namedShared).take("4 5")

	// What the full queue could not take is counted, and costs the other queue nothing.
	small := o.detail("/small/$SYS/failed/#")
	wantEqual(t, "the notices kept or counted", small.Backlog+small.Dropped, 4)
	wantEqual(t, "having dropped some", small.Dropped > 0, true)
	s.join("small", "$durable/small/$SYS/failed/#").takeNotice("t", "0", "evicted", "/n/t")
}

func TestPubSubNoticesNeedTheRightToTheOriginal(t *testing.T) {
	const policy = "[[TopicPolicy]]\nName = '%s'\nClientID = '%[1]s'\nTopic = '%s'\nActionList = '%s'\n"
	s := configurePubSub(t, fmt.Sprintf(policy, "publisher", "*", "Publish")+fmt.Sprintf(policy, "author", "secret", "Publish")+
		fmt.Sprintf(policy, "reader", "*", "Subscribe")+fmt.Sprintf(policy, "stranger", "open", "Subscribe"))
	const notices = "$glob/$SYS/failed/*"
	author, reader, stranger := s.join("author", notices), s.join("reader", notices), s.join("stranger", notices)
	s.publish("secret", "theirs", withNotice)
	reader.take("theirs")
	author.PubWith(pahoMessage("secret", 1, "mine", withNotice))
	author.take("mine")
	reader.take("mine")
	s.publish("open", "public", withNotice)
	stranger.take("public")
}

func TestPubSubJMSCannotReplaceAnAdministrativeSubscription(t *testing.T) {
	s := configurePubSub(t, "[[DurableNamespaceAdminSub]]\nName = 'g'\nTopicFilter = 't'\n")
	s.publish("t", "kept")
	c, options := dialAMQP(t, s.Broker, "jms"), amqpDurable("g|global", "shared", "global")
	_, err := c.tryReceiver("other", options)
	amqpRefused(t, err, amqp.ErrCondResourceLocked, "another topic")
	c.take(c.receiver("t", options), "kept")
}
