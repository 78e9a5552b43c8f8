package config

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
)

const everyKind = `
[[TopicPolicy]]
Name = "topics"
UserID = "*"
Protocol = ["MQTT", "JMS"]
Topic = "a/*"
ActionList = ["Publish", "Subscribe"]
MaxMessageTimeToLive = 60
rota_expiry = "unlimited"

[[SubscriptionPolicy]]
Name = "groups"
GroupID = "g"
Subscription = "*"
ActionList = "Receive, Control"
MaxMessages = 5000
MaxMessagesBehavior = "discardoldmessages"

[[AdminSubscription]]
Name = "/g/a/#"
SubscriptionPolicy = "groups"
MaxQualityOfService = 0
AddRetainedMsgs = false

[[DurableNamespaceAdminSub]]
Name = "d"
TopicFilter = "$glob/a*"
QualityOfServiceFilter = "QoS>0"
rota_selector = "n > 1"

[[NonpersistentAdminSub]]
Name = "n"
TopicFilter = "a/+"
TopicPolicy = "topics"

[[NamedDurableAdminSub]]
Name = "/x/$SYS/failed/#"
Exclusive = true
rota_dispatch = "by-key"
rota_max_deliveries = 3
`

func TestObjectsCrossFromTheFileToJSONAndBack(t *testing.T) {
	objects := mustLoad(t, everyKind).Objects
	for i, object := range objects {
		kind, name := object.ID()
		fields, _ := json.Marshal(Fields(object))
		if again, err := ParseObject(kind, name, fields, nil); err != nil || kind != Kinds[i] || !reflect.DeepEqual(again, object) {
			t.Errorf("%s: got %+v, %v", fields, again, err)
		}
	}
	const want = `{"ActionList":"Publish,Subscribe","MaxMessageTimeToLive":"60","Protocol":"MQTT,JMS","Topic":"a/*","UserID":"*","rota_expiry":"unlimited"}`
	if got, _ := json.Marshal(Fields(objects[0])); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestSpecs(t *testing.T) {
	objects := mustLoad(t, everyKind).Objects
	for i, want := range []engine.Spec{
		{
			Key: engine.Key{Owner: "__SharedM", Name: "/g/a/#"}, Filter: "a/#", Durable: true, Terms: engine.Terms{QoS: engine.AtMostQoS0},
			Policy: engine.Policy{Name: "groups", Terms: engine.Terms{MaxMessages: 5000, Overflow: engine.DiscardOld}},
		},
		{Key: engine.Key{Owner: "__Shared", Name: "d"}, Filter: "$glob/a*", Durable: true, Replay: true, QoSFilter: engine.AboveQoS0},
		{
			Key: engine.Key{Owner: "__SharedND", Name: "n"}, Filter: "a/+", Replay: true,
			Policy: engine.Policy{Name: "topics", Terms: engine.Terms{IdleExpiry: engine.Unlimited}},
		},
		{
			Key: engine.Key{Owner: "__Named", Name: "/x/$SYS/failed/#"}, Filter: "$SYS/failed/#", Durable: true, Replay: true, Exclusive: true,
			Terms: engine.Terms{Dispatch: engine.ByKey, MaxDeliveries: 3},
		},
	} {
		got, err := objects.Spec(objects[2+i].(*Subscription), jms.NewSelectors(1).Compile)
		if (got.Selector != nil) != (want.Key.Name == "d") {
			t.Errorf("%s has the selector %v", want.Key.Name, got.Selector)
		}
		if got.Selector, want.Shared = nil, true; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func TestParseObjectUpdatesACopy(t *testing.T) {
	base := mustLoad(t, everyKind).Objects[2].(*Subscription)
	object, err := ParseObject(AdminSubscription, base.Name, []byte(`{"MaxQualityOfService": 2, "AddRetainedMsgs": null}`), base)
	if err != nil {
		t.Fatal(err)
	}
	if got := object.(*Subscription); *got.MaxQualityOfService != 2 || got.AddRetainedMsgs != nil || got.SubscriptionPolicy != "groups" || *base.MaxQualityOfService != 0 {
		t.Errorf("got %+v from %+v", got, base)
	}
}

func TestParseObjectTellsItsErrorsApart(t *testing.T) {
	for fields, want := range map[string]error{
		`{"ClientID": "*", "ActionList": "Publish"}`:                             ErrMissing,
		`{"Topic": "a", "ActionList": "Publish"}`:                                ErrMissing,
		`{"Topic": "a", "ActionList": "Publish", "UserID": "", "ClientID": " "}`: ErrMissing,
		`{"Topci": "a"}`: ErrUnknownKey,
		`{"ClientID": "*", "Topic": "a", "ActionList": "Read"}`:                         nil,
		`{"ClientID": "*", "Topic": "a", "ActionList": "Publish", "MaxMessages": 1.5}`:  nil,
		`{"ClientID": "*", "Topic": "a", "ActionList": "Publish", "Name": ["another"]}`: nil,
		`null`: nil,
		`[]`:   nil,
	} {
		_, err := ParseObject(TopicPolicyKind, "p", []byte(fields), nil)
		if err == nil || errors.Is(err, ErrMissing) != errors.Is(want, ErrMissing) || errors.Is(err, ErrUnknownKey) != errors.Is(want, ErrUnknownKey) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}
