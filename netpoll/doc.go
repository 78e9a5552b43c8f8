// Package netpoll runs connections on gnet event loops. It moves bytes and
// keeps time, and knows no protocol.
//
// A Loop owns its connections outright. Handlers append their output to a
// pooled buffer, and the loop writes each touched socket once per turn.
// Unless its comment says otherwise, a method of Loop or Conn may be called
// only on that loop.
//
// TLS and WebSocket are Layers. A Setup pushes them before the greeting, and they
// move to the loop with the connection, where handlers do not see them.
//
// gnet does the polling and reading. Three things are done beside it, because
// it offers no back-pressure: sockets are written directly, a second poller
// reports when a full one has drained, and reading is paused in gnet's own
// poller. Connections are accepted here too, since gnet stops altogether when
// accept runs out of descriptors.
package netpoll
