package wire

import "testing"

// The bytes in this file are what Qpid Proton-J 0.34.1 encodes for these values.

func TestFramesFromProton(t *testing.T) {
	id := []byte{7}
	disposition := func(s State, batchable bool) *Disposition {
		return &Disposition{Role: Receiver, First: 1, Last: Some[uint32](300), Settled: true, State: s, Batchable: batchable}
	}
	const coordinator = "005330c01d01e01a01a317'amqp:local-transactions'"
	for body, want := range map[string]performative{
		"005315d00000001600000005415201700000012c41005333c00401a00107":         disposition(State{Kind: KindDeclared, DeclaredID: id}, false),
		"005315d00000001a00000005415201700000012c41005334c00802a0010700532445": disposition(State{Kind: KindAccepted, TxnID: id}, false),
		"005315d00000001800000006415201700000012c41005323c005025201530241":     disposition(State{Kind: KindReceived, SectionNumber: 1, SectionOffset: 2}, true),
		"005314d00000001b0000000a52015202a001074342415001005334c00401a001074241": &Transfer{
			Handle: 1, DeliveryID: Some[uint32](2), DeliveryTag: id, MessageFormat: Some[uint32](0), More: true,
			ReceiverSettleMode: Some(SettleSecond), State: State{TxnID: id}, Aborted: true, Payload: []byte{},
		},
		"005313c012095201520252035204520552065207520841": &Flow{
			NextIncomingID: Some[uint32](1), IncomingWindow: 2, NextOutgoingID: 3, OutgoingWindow: 4, Handle: Some[uint32](5),
			DeliveryCount: Some[uint32](6), LinkCredit: Some[uint32](7), Available: Some[uint32](8), Drain: true,
		},
		"005312c03a0da1016e5201425002500040" + coordinator + "404243530940e00401a30164": &Attach{
			Name: []byte("n"), Handle: 1, Role: Sender, SenderSettleMode: SendMixed,
			Coordinator:          &Coordinator{MakeSymbols(LocalTransactions)},
			InitialDeliveryCount: Some[uint32](0), MaxMessageSize: 9, DesiredCapabilities: MakeSymbols("d"),
		},
		"005318c0270100531dc02103a312'amqp:invalid-field'a10164c10702a3016ba30176": &Close{&Error{InvalidField, "d", golden("c10702a301'k'a301'v'")}},
	} {
		got, err := decodeFrame(frameOf(body))
		succeed(t, err)
		same(t, got, want)
	}
}

func TestSourceFromProton(t *testing.T) {
	raw := golden("005328c0360b4043a30b'link-detach'4341c10802a3017000532b45a304'copy'40005327c0020141e00401a3016fe00401a30163")
	var got Source
	succeed(t, got.Decode(raw))
	same(t, got, Source{
		Terminus: Terminus{
			ExpiryPolicy: ExpireLinkDetach, Dynamic: true, DynamicNodeProperties: golden("c10802a301'p'00532b45"),
			Capabilities: MakeSymbols("c"),
		},
		DistributionMode: []byte("copy"), DefaultOutcome: State{Kind: KindModified, DeliveryFailed: true}, Outcomes: MakeSymbols("o"),
	})
	same(t, first(got.DynamicNodeProperties.Get("p").Described()), KindDeleteOnClose)
}

func TestTransactionsFromProton(t *testing.T) {
	declareBytes, dischargeBytes := golden("00533145"), golden("005332c00502a0010741")
	declare, discharge := Declare{GlobalID: Value{codeTrue}}, Discharge{}
	succeed(t, declare.Decode(declareBytes))
	succeed(t, discharge.Decode(dischargeBytes))
	same(t, declare, Declare{})
	same(t, discharge, Discharge{TxnID: []byte{7}, Fail: true})
	same(t, declare.Append(nil), declareBytes)
	same(t, discharge.Append(nil), dischargeBytes)
	wantError(t, discharge.Decode(declareBytes), "amqp:decode-error: found declare in place of discharge")
	wantError(t, discharge.Decode(golden("00533245")), "amqp:invalid-field: discharge lacks its mandatory txn-id")
}
