package main

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/config"
)

func TestOnlyGivenFlagsBeatVariables(t *testing.T) {
	t.Setenv("ROTA_LOOPS", "3")
	t.Setenv("ROTA_MAX_INFLIGHT", "7")
	t.Setenv("ROTA_COMPRESS_COLD", "true")
	got, err := mustParse(t, "serve --max-inflight 64 --compress-cold=false --allow-anonymous --memory=1GB").Serve.settings()
	want := config.Default()
	want.Loops, want.AllowAnonymous, want.Memory = 3, true, 1e9
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

// logLines takes what a logger writes, and drops what it has no room for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func localSettings(t *testing.T) config.Settings {
	settings := config.Default()
	settings.MQTT, settings.AMQP, settings.Admin = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	settings.Data, settings.LogFormat = t.TempDir(), config.LogJSON
	return settings
}

func TestServeReportsReadyAndStops(t *testing.T) {
	settings, log := localSettings(t), make(logLines, 100)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- serve(ctx, settings, nil, newLogger(log, settings)) }()

	var entry struct{ Msg, MQTT, Admin string }
	for entry.Msg != "ready" {
		select {
		case line := <-log:
			if err := json.Unmarshal([]byte(line), &entry); err != nil {
				t.Fatal(err)
			}
		case err := <-done:
			t.Fatalf("stopped before it was ready: %v", err)
		case <-time.After(20 * time.Second):
			t.Fatal("no ready line")
		}
	}
	conn, err := net.Dial("tcp", entry.MQTT)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	response, err := http.Get("http://" + entry.Admin + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("/readyz: %s", response.Status)
	}
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestPortInUseIsTheOnlyOutput(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	mqttTaken, adminTaken := localSettings(t), localSettings(t)
	mqttTaken.MQTT, adminTaken.Admin = taken.Addr().String(), taken.Addr().String()
	for _, settings := range []config.Settings{mqttTaken, adminTaken} {
		log := make(logLines, 100)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		err := serve(ctx, settings, nil, newLogger(log, settings))
		cancel()
		if err == nil || !strings.Contains(err.Error(), taken.Addr().String()) || !strings.Contains(err.Error(), "in use") {
			t.Errorf("got %v", err)
		}
		if len(log) > 0 {
			t.Errorf("logged %s", <-log)
		}
	}
}
