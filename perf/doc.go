// Package perf holds the allocation gates and the whole-path benchmarks. They
// are tests: each starts a broker in this process and drives it from socket to
// socket. The programs in the directories below measure the real binary, and each
// has a make target of its name.
package perf
