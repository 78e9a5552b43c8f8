// Package perf holds the allocation gates and the whole-path benchmarks. They
// are tests: each starts a broker in this process and drives it from socket to
// socket. The profile directory profiles the real binary.
package perf
