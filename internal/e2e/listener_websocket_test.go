package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func (r *listenerRig) webSocket(index int, header http.Header) (*websocket.Conn, int) {
	r.t.Helper()
	// The small buffer has longer messages sent in fragments.
	dialer := websocket.Dialer{Subprotocols: []string{"mqtt"}, TLSClientConfig: r.authority.Client(nil), WriteBufferSize: 16, EnableCompression: true}
	conn, response, err := dialer.DialContext(r.t.Context(), r.urls[index].String()+"/any/path", header)
	if response == nil {
		r.t.Fatal(err)
	}
	if conn != nil {
		r.keep(conn.NetConn())
	}
	return conn, response.StatusCode
}

func TestWebSocketFramesAndPacketsAreIndependent(t *testing.T) {
	t.Parallel()
	r := startListeners(t, layeredListeners[1:])
	for i := range r.urls {
		conn, _ := r.webSocket(i, nil)
		var pong string
		conn.SetPongHandler(func(text string) error { pong = text; return nil })
		message := rig.Frame(0x30, rig.Text("t"), listenerNoise(200))
		packets := slices.Concat(listenerHello("c"), rig.Frame(0x82, rig.Uint16(1), rig.Text("t"), []byte{0}), message, message)
		for _, part := range [][]byte{packets[:1], packets[1:100], nil, packets[100:]} {
			r.must(conn.WriteControl(websocket.PingMessage, []byte("are you there"), time.Time{}))
			r.must(conn.WriteMessage(websocket.BinaryMessage, part))
		}
		want := slices.Concat([]byte("\x20\x02\x00\x00\x90\x03\x00\x01\x00"), message, message)
		var got []byte
		for len(got) < len(want) {
			kind, data, err := conn.ReadMessage()
			if got = append(got, data...); err != nil || kind != websocket.BinaryMessage {
				t.Fatalf("a message of kind %d: %v", kind, err)
			}
		}
		if !slices.Equal(got, want) || pong != "are you there" || conn.Subprotocol() != "mqtt" {
			t.Errorf("got %x, the pong %q and the subprotocol %q", got, pong, conn.Subprotocol())
		}
		r.must(conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseGoingAway, ""), time.Time{}))
		if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseGoingAway) {
			t.Errorf("the answer to a closing frame is %v", err)
		}
	}
}

func TestWebSocketEndsWithAClosingFrame(t *testing.T) {
	t.Parallel()
	r := startListeners(t, layeredListeners[2:])
	watcher := r.Raw("watcher")
	watcher.Subscribe("wills", 0)
	connect := func(hello []byte) *websocket.Conn {
		conn, _ := r.webSocket(0, nil)
		r.must(conn.WriteMessage(websocket.BinaryMessage, hello))
		_, _, err := conn.ReadMessage()
		r.must(err)
		return conn
	}
	expectClose := func(conn *websocket.Conn, status int) {
		t.Helper()
		if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, status) {
			t.Errorf("got %v, want status %d", err, status)
		}
		_ = conn.Close()
	}
	will := rig.Message("wills", 0, "gone")
	conn := connect(rig.Connect{Version: rig.V311, ID: "texter", Will: &will}.Encode())
	r.must(conn.WriteMessage(websocket.TextMessage, []byte("text")))
	expectClose(conn, websocket.CloseUnsupportedData)
	r.WaitLog("closed a connection", conn.LocalAddr().String(), "must be binary")
	watcher.ExpectMessage("gone")

	expectClose(connect(rig.Connect{Version: rig.V31}.Encode()), websocket.CloseNormalClosure) // refused

	conn = connect(listenerHello("last"))
	watcher.Disconnect()
	r.Stop()
	expectClose(conn, websocket.CloseNormalClosure)
}

func TestWebSocketKeepsOtherPagesOut(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenWebSocket + "origins = ['https://app.example']\n"})
	own := r.urls[0]
	rebound := "other.example:" + own.Port()
	for _, test := range []struct {
		host, origin string
		want         int
	}{
		{own.Host, "https://app.example", http.StatusSwitchingProtocols},
		{own.Host, "https://" + own.Host, http.StatusSwitchingProtocols},
		{own.Host, "https://other.example", http.StatusForbidden},
		{rebound, "http://" + rebound, http.StatusForbidden},
	} {
		if _, status := r.webSocket(0, http.Header{"Host": {test.host}, "Origin": {test.origin}}); status != test.want {
			t.Errorf("%s at %s: %d", test.origin, test.host, status)
		} else if status == http.StatusForbidden {
			r.WaitLog("refused a connection", test.origin, "origins")
		}
	}
}
