package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
)

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestMessageFromAzure(t *testing.T) {
	encoded, err := (&amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: 9, TTL: time.Second, FirstAcquirer: true, DeliveryCount: 3},
		Annotations: amqp.Annotations{"x-opt": int8(-1)},
		Properties: &amqp.MessageProperties{
			MessageID: uint64(1), UserID: []byte("user"), To: new("to"), Subject: new("subject"), ReplyTo: new("reply"),
			CorrelationID: "correlation", ContentType: new("type"), ContentEncoding: new("encoding"),
			AbsoluteExpiryTime: new(time.UnixMilli(2000)), CreationTime: new(time.UnixMilli(1000)),
			GroupID: new("group"), GroupSequence: new(uint32(0)), ReplyToGroupID: new("other"),
		},
		ApplicationProperties: map[string]any{"n": float32(1.5)},
		Value:                 []any{[]int32{1, 300}, []bool{true, false}, map[string]any{"k": []string{"v"}}},
		Footer:                amqp.Annotations{7: true},
	}).MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var m Message
	var properties Properties
	succeed(t, m.Decode(encoded))
	succeed(t, properties.Decode(m.Properties))
	same(t, m.Header, Header{true, Some[uint8](9), Some[uint32](1000), true, 3})
	same(t, properties, Properties{
		MessageID: AppendUlong(nil, 1), UserID: []byte("user"), To: []byte("to"), Subject: []byte("subject"), ReplyTo: []byte("reply"),
		CorrelationID: AppendString(nil, "correlation"), ContentType: []byte("type"), ContentEncoding: []byte("encoding"),
		AbsoluteExpiryTime: Some[int64](2000), CreationTime: Some[int64](1000),
		GroupID: []byte("group"), GroupSequence: Some[uint32](0), ReplyToGroupID: []byte("other"),
	})
	same(t, show(m.Annotations.Get("x-opt"))+show(m.ApplicationProperties.Get("n")), "byte(-1)float(1.5)")
	same(t, show(m.Body.First), "list(array(int(1) int(300)) array(boolean(true) boolean(false)) map(string(k)=array(string(v))))")
}

// azureClient uses every performative once, and checks what it is sent.
func azureClient(ctx context.Context, socket net.Conn, data []byte) error {
	conn, err := amqp.NewConn(ctx, socket, &amqp.ConnOptions{ContainerID: "client", HostName: "host", SASLType: amqp.SASLTypePlain("u", "p")})
	if err != nil {
		return err
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	sender, err := session.NewSender(ctx, "in", &amqp.SenderOptions{Name: "sender"})
	if err != nil {
		return err
	}
	var refusal *amqp.Error
	if err := sender.Send(ctx, amqp.NewMessage(data), nil); !errors.As(err, &refusal) || refusal.Condition != amqp.ErrCondNotFound || refusal.Description != "nowhere" {
		return errors.Join(errors.New("the send was not rejected"), err)
	}
	receiver, err := session.NewReceiver(ctx, "out", &amqp.ReceiverOptions{
		Name: "receiver", Credit: 5, SourceCapabilities: []string{"topic", "shared"}, Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("a = 1")},
		SourceDurability: amqp.DurabilityUnsettledState, SourceExpiryPolicy: amqp.ExpiryPolicyNever,
	})
	if err != nil {
		return err
	}
	m, err := receiver.Receive(ctx, nil)
	if err != nil {
		return err
	}
	got := fmt.Sprintf("%v %v %v %v %v %v %v", *m.Header, m.Annotations, m.Properties.MessageID, *m.Properties.To, m.Properties.CreationTime.UnixMilli(), m.ApplicationProperties, m.Value)
	if got != "{true 7 1.5s false 2} map[x-opt-jms-msg-type:5] ID:1 orders 1311704463521 map[color:blue weight:2501] hello" {
		return errors.New("received " + got)
	}
	return errors.Join(receiver.ModifyMessage(ctx, m, &amqp.ModifyMessageOptions{UndeliverableHere: true}), receiver.Close(ctx), session.Close(ctx))
}

// A peer is the scripted server's end of a pipe.
type peer struct {
	*testing.T
	socket net.Conn
}

func (p peer) read(n int) []byte {
	p.Helper()
	b := make([]byte, n)
	if _, err := io.ReadFull(p.socket, b); err != nil {
		p.Fatal(err)
	}
	return b
}

func (p peer) write(b []byte) {
	p.Helper()
	if _, err := p.socket.Write(b); err != nil {
		p.Fatal(err)
	}
}

func (p peer) send(frame performative) { p.write(appendFrame(nil, frame)) }

func (p peer) exchangeHeaders(header string) {
	same(p.T, string(p.read(ProtocolHeaderSize)), header)
	p.write([]byte(header))
}

func receive[T performative](p peer) T {
	p.Helper()
	size := p.read(4)
	frame, err := decodeFrame(whole(p, append(size, p.read(int(unsigned(size))-4)...)))
	succeed(p, err)
	got, ok := frame.(T)
	if !ok {
		p.Fatalf("got %#v, want %T", frame, got)
	}
	return got
}

func TestConversationWithAzure(t *testing.T) {
	near, far := net.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	context.AfterFunc(ctx, func() { near.Close() })
	data, done := []byte(strings.Repeat("data", 300)), make(chan error, 1)
	go func() { done <- azureClient(ctx, far, data) }()
	defer func() {
		if t.Failed() {
			cancel()
		}
		same(t, <-done, nil)
		cancel()
	}()

	p := peer{t, near}
	p.exchangeHeaders(HeaderSASL)
	p.send(&SASLMechanisms{MakeSymbols("EXTERNAL", "PLAIN")})
	choice := receive[*SASLInit](p)
	same(t, string(choice.Mechanism)+string(choice.InitialResponse), "PLAIN\x00u\x00p")
	p.send(&SASLOutcome{Code: SASLOK})
	p.exchangeHeaders(HeaderAMQP)
	open := receive[*Open](p)
	same(t, string(open.ContainerID)+"@"+string(open.Hostname), "client@host")
	p.send(&Open{ContainerID: []byte("server"), MaxFrameSize: Some[uint32](MinMaxFrameSize)})
	receive[*Begin](p)
	p.send(&Begin{RemoteChannel: Some[uint16](0), IncomingWindow: 100, OutgoingWindow: 100})

	p.rejectOneMessage(data)
	handle := p.deliverOneMessage()

	detach := receive[*Detach](p)
	same(t, detach, &Detach{Handle: handle, Closed: true})
	p.send(detach)
	p.send(receive[*End](p))
	same(t, receive[*Close](p), &Close{})
	_, _ = near.Write(new(Close).Append(nil)) // the client need not wait for it
}

func (p peer) rejectOneMessage(data []byte) {
	attach := receive[*Attach](p)
	same(p.T, fmt.Sprintf("%s %s %v", attach.Name, attach.Target.Address, attach.Role == Sender), "sender in true")
	attach.Role = Receiver
	p.send(attach)
	p.send(&Flow{NextIncomingID: Some[uint32](0), IncomingWindow: 100, OutgoingWindow: 100, Handle: Some(attach.Handle), DeliveryCount: Some[uint32](0), LinkCredit: Some[uint32](1)})
	transfer := receive[*Transfer](p)
	id, encoded := transfer.DeliveryID.Value, bytes.Clone(transfer.Payload)
	for transfer.More {
		transfer = receive[*Transfer](p)
		encoded = append(encoded, transfer.Payload...)
	}
	same(p.T, encoded, AppendData(nil, data))
	p.send(&Disposition{Role: Receiver, First: id, Settled: true, State: Reject(Errorf(NotFound, "nowhere"))})
}

func (p peer) deliverOneMessage() (handle uint32) {
	attach := receive[*Attach](p)
	source := attach.Source
	same(p.T, fmt.Sprintf("%s %v %v %v", source.Address, source.Durable, source.ExpiryPolicy, source.Capabilities.Has("shared")), "out 2 never true")
	kind, selector := source.Filter.Get("apache.org:selector-filter:string").Described()
	same(p.T, kind.String()+" "+show(selector), "selector-filter string(a = 1)")
	attach.Role, attach.InitialDeliveryCount = Sender, Some[uint32](0)
	p.send(attach)
	same(p.T, receive[*Flow](p).LinkCredit, Some[uint32](5))
	transfer := Transfer{Handle: attach.Handle, DeliveryID: Some[uint32](0), DeliveryTag: []byte{1}, MessageFormat: Some[uint32](0)}
	for rest := appendSample(nil); len(rest) > 0; {
		head, n := transfer.AppendPart(nil, 0, len(rest), 64)
		p.write(append(head, rest[:n]...))
		rest = rest[n:]
	}
	same(p.T, receive[*Disposition](p).State, State{Kind: KindModified, UndeliverableHere: true})
	return attach.Handle
}
