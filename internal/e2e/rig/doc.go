// Package rig runs the real rota binary for black-box tests, and connects
// clients to it: both Paho clients, and a raw one for exact bytes.
//
// A helper that returns no error fails the test itself, so it belongs on the
// test's own goroutine. Every wait ends after Patience.
package rig
