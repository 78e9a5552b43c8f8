package wire

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// message returns an encoded message and what it should split into.
func (m maker) message() (encoded []byte, want Message, properties Properties) {
	section := func(kind Kind, v Map) Map {
		if v != nil {
			encoded = AppendSection(encoded, kind, v)
		}
		return v
	}
	if m.flag() {
		want.Header = m.header()
		encoded = want.Header.Append(encoded)
	}
	want.HeaderEnd = len(encoded)
	want.DeliveryAnnotations = section(KindDeliveryAnnotations, m.mapping())
	want.AnnotationsStart = len(encoded)
	want.Annotations = section(KindMessageAnnotations, m.mapping())
	want.BareStart = len(encoded)
	if m.flag() {
		properties = m.properties()
		encoded = properties.Append(encoded)
		want.Properties = encoded[want.BareStart+3:]
	}
	want.ApplicationProperties = section(KindApplicationProperties, sometimes(m, golden("c1 05 02 a101'k' 41")))
	if count := m.IntN(3); count > 0 {
		want.Body = []Body{
			{KindData, count, AppendBinary(nil, m.text()), nil}, {KindSequence, count, golden("c0 02 01 41"), nil}, {KindValue, 1, m.value(), nil},
		}[m.IntN(3)]
		want.Body.Raw = bytes.Repeat(AppendSection(nil, want.Body.Kind, want.Body.First), want.Body.Count)
		encoded = append(encoded, want.Body.Raw...)
	}
	want.BareEnd = len(encoded)
	want.Footer = section(KindFooter, m.mapping())
	return encoded, want, properties
}

func TestMessagesRoundTrip(t *testing.T) {
	m := newMaker(3)
	var got Message
	var properties Properties
	for range 2000 {
		encoded, want, wantProperties := m.message()
		succeed(t, got.Decode(encoded))
		succeed(t, properties.Decode(got.Properties))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(properties, wantProperties) {
			t.Fatalf("got  %+v %+v\nwant %+v %+v", got, properties, want, wantProperties)
		}
		if sections := slices.Collect(got.Body.All()); len(sections) != want.Body.Count {
			t.Fatalf("the body has sections %x", sections)
		}
	}
}

func TestNullAndSymbolicSections(t *testing.T) {
	var m Message
	succeed(t, m.Decode(golden("005370 40 005374 40 00a310'amqp:data:binary' a001'x' 005375 40")))
	if m.BareStart != 4 || m.ApplicationProperties != nil || m.Body.Count != 2 || show(m.Body.First) != "binary([120])" {
		t.Errorf("got %+v", m)
	}
}

func TestMalformedMessages(t *testing.T) {
	for text, want := range map[string]string{
		"'plain text'":          "message holds a value without a descriptor, which is no section",
		"005310 45":             "message holds open, which is no section",
		"005375 a005'x'":        "message: a value of type binary is cut short",
		"005375":                "message: the bytes end where a value should start",
		"005373 45 005370 45":   "message has header after properties",
		"005370 45 005370 45":   "message has header after header",
		"005377 40 005377 40":   "message has amqp-value after amqp-value",
		"005375 a000 005376 45": "message has amqp-sequence after data",
		"005378 40 005375 a000": "message has data after footer",
		"005375 a100":           "data has type string, not binary",
		"005372 45":             "message-annotations has type list, not map",
		"005370 c0 03 02 41 43": "header has priority of type uint, not ubyte",
	} {
		wantError(t, new(Message).Split(golden(text)), "amqp:decode-error: "+want)
	}
}

var invalidMessages = map[string]string{
	"005371 c1 02 01 40":                         "decode-error: delivery-annotations: a map has the odd count 1",
	"005372 c1 03 02 41 41":                      "decode-error: message-annotations has a key of type boolean, not symbol or ulong",
	"005373 c0 02 01 41":                         "decode-error: properties has message-id of type boolean, not ulong, uuid, binary or string",
	"005374 c1 04 02 a300 41":                    "decode-error: application-properties has a key of type symbol, not string",
	"005374 c1 05 02 a101'k' 45":                 `decode-error: application property "k" has type list, which is not simple`,
	"005374 c1 03 02 a100":                       "decode-error: application-properties: the bytes end where a value should start",
	"005376 45 005376 c0 02 01 ff":               "decode-error: amqp-sequence: format code 0xff is unknown",
	"005377 a1 01 ff":                            "decode-error: amqp-value: a string is not valid UTF-8",
	"005378 c1 00":                               "decode-error: footer: the size of a map leaves no room for its count",
	strings.Repeat("005377", MaxDepth+1) + " 40": "resource-limit-exceeded: amqp-value: values nest deeper than the limit of 32",
}

func TestValidateFindsWhatSplitSkips(t *testing.T) {
	for text, want := range invalidMessages {
		var m Message
		succeed(t, m.Split(golden(text)))
		wantError(t, m.Decode(golden(text)), "amqp:"+want)
	}
}

// appendSample appends a message like those that a JMS client sends.
func appendSample(dst []byte) []byte {
	dst = (&Header{Durable: true, Priority: Some[uint8](7), TTLMillis: Some[uint32](1500), DeliveryCount: 2}).Append(dst)
	dst, mark := BeginAnnotations(dst)
	dst = mark.End(AppendByte(AppendSymbol(dst, "x-opt-jms-msg-type"), 5))
	var id [16]byte
	properties := Properties{MessageID: AppendString(id[:0], "ID:1"), To: []byte("orders"), CreationTime: Some[int64](1311704463521)}
	dst, mark = BeginApplicationProperties(properties.Append(dst))
	dst = AppendString(AppendString(dst, "color"), "blue")
	dst = mark.End(AppendUint(AppendString(dst, "weight"), 2501))
	return append(AppendTextHead(dst, len("hello")), "hello"...)
}

func TestMessagesAllocateNothing(t *testing.T) {
	buffer := make([]byte, 0, 1024)
	if got := testing.AllocsPerRun(10, func() {
		var m Message
		var properties Properties
		succeed(t, m.Decode(appendSample(buffer)))
		succeed(t, properties.Decode(m.Properties))
		if weight, _ := m.ApplicationProperties.Get("weight").Int(); weight != 2501 || string(properties.To) != "orders" {
			t.Fatal("the message changed")
		}
	}); got > 0 {
		t.Errorf("%v allocations", got)
	}
}

func FuzzMessage(f *testing.F) {
	for seed := range uint64(20) {
		encoded, _, _ := newMaker(seed).message()
		f.Add(encoded)
	}
	for text := range invalidMessages {
		f.Add(golden(text))
	}
	f.Add(appendSample(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var m Message
		err := m.Split(encoded)
		var head Head // of as much as could be split
		head.Remember(&m, encoded)
		if splitsAlike(t, &head, encoded); err != nil {
			return
		}
		if !slices.IsSorted([]int{0, m.HeaderEnd, m.AnnotationsStart, m.BareStart, m.BareEnd, len(encoded)}) {
			t.Fatalf("offsets are out of order: %+v", m)
		}
		m.ApplicationProperties.Get("weight") // safe before Validate
		if m.Validate() != nil {
			return
		}
		for rest := encoded; len(rest) > 0; {
			section, after, err := Cut(rest)
			succeed(t, err)
			succeed(t, section.Validate())
			rest = after
		}
		var bare Message
		succeed(t, bare.Decode(encoded[m.BareStart:m.BareEnd]))
		if !reflect.DeepEqual(bare.Body, m.Body) || bare.BareStart != 0 || bare.Footer != nil {
			t.Fatalf("the bare message is %+v of %+v", bare, m)
		}
	})
}

func BenchmarkMessage(b *testing.B) {
	encoded := appendSample(nil)
	var m Message
	for name, read := range map[string]func([]byte) *Error{"split": m.Split, "decode": m.Decode} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if read(encoded) != nil {
					b.Fatal("refused")
				}
			}
		})
	}
}
