package client

import (
	"cmp"
	"fmt"
)

const firstFailureCode = 0x80

// refusal words an MQTT 5 reason code, with the broker's reason string if it sent one.
func refusal(what string, code byte, reason string) error {
	name := cmp.Or(reasonNames[code], "Unknown reason")
	if reason == "" {
		return fmt.Errorf("%s: %s (0x%02X)", what, name, code)
	}
	return fmt.Errorf("%s: %s (0x%02X): %s", what, name, code, Escape(reason))
}

var reasonNames = map[byte]string{
	0x00: "Normal disconnection",
	0x80: "Unspecified error",
	0x81: "Malformed Packet",
	0x82: "Protocol Error",
	0x83: "Implementation specific error",
	0x84: "Unsupported Protocol Version",
	0x85: "Client Identifier not valid",
	0x86: "Bad User Name or Password",
	0x87: "Not authorized",
	0x88: "Server unavailable",
	0x89: "Server busy",
	0x8A: "Banned",
	0x8B: "Server shutting down",
	0x8C: "Bad authentication method",
	0x8D: "Keep Alive timeout",
	0x8E: "Session taken over",
	0x8F: "Topic Filter invalid",
	0x90: "Topic Name invalid",
	0x91: "Packet Identifier in use",
	0x92: "Packet Identifier not found",
	0x93: "Receive Maximum exceeded",
	0x94: "Topic Alias invalid",
	0x95: "Packet too large",
	0x96: "Message rate too high",
	0x97: "Quota exceeded",
	0x98: "Administrative action",
	0x99: "Payload format invalid",
	0x9A: "Retain not supported",
	0x9B: "QoS not supported",
	0x9C: "Use another server",
	0x9D: "Server moved",
	0x9E: "Shared Subscriptions not supported",
	0x9F: "Connection rate exceeded",
	0xA0: "Maximum connect time",
	0xA1: "Subscription Identifiers not supported",
	0xA2: "Wildcard Subscriptions not supported",
}

// returnCodeNames are the refusals in a CONNACK before MQTT 5.
var returnCodeNames = map[byte]string{
	1: "Unacceptable protocol version",
	2: "Identifier rejected",
	3: "Server unavailable",
	4: "Bad user name or password",
	5: "Not authorized",
}
