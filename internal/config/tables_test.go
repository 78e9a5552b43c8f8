package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

const (
	plainListener = "[[listener]]\nprotocol = 'mqtt'\naddress = '127.0.0.1:1884'\n"
	openListener  = "[[listener]]\nprotocol = 'mqtt'\naddress = ':8883'\ntls_cert = 'c'\ntls_key = 'k'\n"
	somePolicy    = "[[TopicPolicy]]\nName = 'p'\nClientID = '*'\nActionList = 'Publish'\nTopic = 'a'\n"
)

func mustLoad(t *testing.T, file string) Settings {
	t.Helper()
	settings, err := load(t, file, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestTableErrorsNameTheirLine(t *testing.T) {
	changed := func(old, text string) string { return strings.Replace(somePolicy, old, text, 1) }
	for file, want := range map[string]string{
		"[[listeners]]\na = 1":                                   `:1: unknown key "listeners"; did you mean "listener"?`,
		"[[topic_policy]]":                                       `did you mean "TopicPolicy"?`,
		"\n[listener]\nprotocol = 'mqtt'":                        ":2: want each listener under a heading with double brackets",
		plainListener + plainListener + "tls_crt = 'x'":          `:7: listener: unknown key "tls_crt"; did you mean "tls_cert"?`,
		plainListener + "[listener.tls]\ncert = 'x'":             `:4: listener: unknown key "tls"`,
		plainListener + "memory = '1GB'":                         `:4: listener: unknown key "memory"; settings go at the top`,
		plainListener + "\n[[listener]]\nprotocol = 'mqtt'":      ":5: listener: address is missing",
		plainListener + "tls_cert = 'x'":                         ":1: listener: tls_key is missing",
		plainListener + "client_ca = 'x'":                        "tls_cert is missing",
		plainListener + "proxy_from = ['10.0.0.0/33']":           ":4: listener: proxy_from: bad value",
		plainListener + "origins = ['https://a.example']":        "origins needs websocket",
		plainListener + "websocket = true\norigins = ['a.test']": ":5: listener: origins: bad value",
		plainListener + plainListener:                            `:6: listener: the port of "127.0.0.1:1884" is taken`,
		"listener = [\n{protocol = 'amqp', address = 'x'}]":      `:2: listener: address: bad value "x"`,
		"mqtt = ''\namqp = ''":                                   ":1: mqtt: no listener is left",
		"[groups]\na = ['x']\nloops = 2":                         `:3: groups: "loops": want a list of users`,
		"[[topic]]\nfilter = 'a/#/b'":                            ":2: topic: filter: bad value",
		"[[topic]]\nfilter = '$glob/['":                          ":2: topic: filter: bad value",
		"[[topic]]\nfilter = '$share/g/a'":                       "give only the topic part",
		"[[topic]]\nfilter = 'a'\ndelivery = 'one'":              `:3: topic: delivery: bad value "one": want any or all`,
		"[[topic]]\nfilter = 'a'\ntime_to_live = 60":             "with a unit",
		"[[topic]]\nfilter = 'a'\ntime_to_live = '1ms'":          "whole seconds",
		somePolicy + "UserId = 'x'":                              `:6: TopicPolicy "p": unknown key "UserId"; did you mean "UserID"?`,
		somePolicy + "UserID = 7":                                "wrong kind of value",
		somePolicy + "UserID = ''":                               `:6: TopicPolicy "p": UserID: bad value "": it cannot be empty`,
		somePolicy + "ClientAddress = []":                        "it cannot be empty",
		somePolicy + "ClientAddress = '10.0.0.9-10.0.0.1'":       ":6: TopicPolicy \"p\": ClientAddress: bad value",
		somePolicy + "Protocol = 'HTTP'":                         "want MQTT, JMS or AMQP",
		somePolicy + "MaxMessages = 20000001":                    "want 1 to 20000000",
		somePolicy + "rota_expiry = 0":                           "want a whole number from 1",
		somePolicy + "rota_selector = 'a >'":                     ":6: TopicPolicy \"p\": rota_selector: bad value",
		somePolicy + "DisconnectedClientNotification = true":     "not supported",
		somePolicy + somePolicy:                                  `:7: TopicPolicy "p": there is already a TopicPolicy`,
		changed("ClientID = '*'\n", ""):                          `:1: TopicPolicy "p": a criterion is missing`,
		changed("Publish", "Publish,Control"):                    ":4: TopicPolicy \"p\": ActionList: bad value",
		changed("'a'", "'${User}'"):                              `:5: TopicPolicy "p": Topic: bad value "${User}": "${User}" is not a variable`,
		changed("'a'", "'a/*/+'"):                                "not both",
		changed("'a'", "'a#'"):                                   "whole level",
		changed("'a'", "'"+strings.Repeat("a", 1025)+"'"):        "at most 1024 characters",
		"[[SubscriptionPolicy]]\nName = 'p'\nUserID = '*'\nActionList = 'Receive'\nSubscription = '${ClientID}'": ":5: ",
		"[[AdminSubscription]]\nName = 'g/a'":                                         "want /NAME/FILTER",
		"[[AdminSubscription]]\nName = '/g/$queue/q'":                                 "a JMS queue",
		"[[AdminSubscription]]\nName = '/g/a'\nExclusive = true":                      ":3: ",
		"[[NonpersistentAdminSub]]\nName = 'g'":                                       "TopicFilter is missing",
		somePolicy + "[[AdminSubscription]]\nName = '/g/a'\nSubscriptionPolicy = 'p'": `:8: AdminSubscription "/g/a": SubscriptionPolicy: bad value "p": there is no such`,
		"admin_hosts = ['a.example:80']":                                              "without a port",
		"admin_origins = ['*']":                                                       "want an origin",
		"password_file = 'a'\nadmin_password_file = './a'":                            ":2: admin_password_file: it is also password_file",
		"jwt_audience = 'a'":                                                          "it needs jwt_key_file",
	} {
		_, err := load(t, file, nil, nil)
		if err == nil || !strings.HasPrefix(err.Error(), "rota.toml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestExposure(t *testing.T) {
	const optional = "client_ca = 'ca'\nclient_cert_optional = true"
	for file, allowed := range map[string]bool{
		openListener:                                         false,
		openListener + "client_ca = 'ca'":                    true,
		openListener + optional:                              false,
		"password_file = 'u'\n" + openListener + optional:    true,
		"jwt_key_file = 'k'\namqp = ':5672'":                 true,
		"admin_password_file = 'a'\namqp = ':5672'":          false,
		"amqp = ':1'\n" + openListener + "client_ca = 'ca'":  false,
		"allow_anonymous = true\n" + openListener:            true,
		"allow_anonymous = true\nadmin = ':9089'":            false,
		"password_file = 'u'\nadmin = ':9089'":               false,
		"admin_password_file = 'a'\nadmin = '0.0.0.0:19089'": true,
	} {
		if _, err := load(t, file, nil, nil); (err == nil) != allowed || err != nil && !strings.Contains(err.Error(), "not a loopback address") {
			t.Errorf("%q: got %v", file, err)
		}
	}
}

func TestAListenerTableReplacesTheDefaultPortOnly(t *testing.T) {
	addresses := func(flags texts) (list []string) {
		settings, _ := load(t, plainListener, nil, flags)
		for _, l := range settings.AllListeners() {
			list = append(list, l.Address)
		}
		return list
	}
	if got := addresses(nil); !slices.Equal(got, []string{"127.0.0.1:5672", "127.0.0.1:1884"}) {
		t.Errorf("got %v", got)
	}
	if got := addresses(texts{"mqtt": "127.0.0.1:1883"}); len(got) != 3 {
		t.Errorf("got %v", got)
	}
}

func TestTablesAsEditorsSaveThem(t *testing.T) {
	dir := t.TempDir()
	file := "\uFEFFdata = 'd'\nadmin_hosts = [' a.example ']\n" + strings.ReplaceAll(openListener, "\n", " \r\n") +
		"client_ca = '/ca'\nproxy_from = ['10.1.2.3/8', ' ::1']\n [groups]\n' g' = [' ann ']\n[[topic]]\nfilter = 'a/#'\ndelivery = 'Any'\nnotify = true\ntime_to_live = '1h'"
	if err := os.WriteFile(filepath.Join(dir, "rota.toml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := Load(Sources{File: filepath.Join(dir, "rota.toml"), Flags: texts{"password_file": "users"}, Getenv: func(string) string { return "" }})
	want := Default()
	want.MQTT, want.Data, want.PasswordFile, want.AdminHosts = "", filepath.Join(dir, "d"), "users", []string{"a.example"}
	want.Tables = Tables{
		Listeners: []Listener{{
			Protocol: MQTT, Address: ":8883", TLSCert: filepath.Join(dir, "c"), TLSKey: filepath.Join(dir, "k"), ClientCA: "/ca",
			ProxyFrom: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")},
		}},
		Groups: map[string][]string{"g": {"ann"}}, Topics: []Topic{{"a/#", "any", true, time.Hour}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}
	if got := got.TopicDefaults(); !slices.Equal(got, []engine.TopicDefault{{Filter: "a/#", Delivery: engine.Any, Notify: true, TimeToLive: time.Hour}}) {
		t.Errorf("got %+v", got)
	}
}

func TestReloaded(t *testing.T) {
	running := mustLoad(t, "password_file = 'u'\n"+openListener)
	got, needRestart, err := running.Reloaded(mustLoad(t, "password_file = 'v'\nloops = 3\n"+plainListener+strings.Replace(openListener, "'c'", "'renewed'", 1)+somePolicy))
	if err != nil || !slices.Equal(needRestart, []string{"loops", "listener"}) || got.Loops != 0 || got.PasswordFile != "v" ||
		len(got.Objects) != 1 || len(got.Listeners) != 1 || got.Listeners[0].TLSCert != "renewed" || running.Listeners[0].TLSCert != "c" {
		t.Errorf("got %+v, %v, %v", got, needRestart, err)
	}
	if _, needRestart, err := running.Reloaded(running); err != nil || needRestart != nil {
		t.Errorf("got %v, %v", needRestart, err)
	}
	for _, running := range []Settings{running, mustLoad(t, "admin = ':9089'\nadmin_password_file = 'a'")} {
		if _, _, err := running.Reloaded(Default()); err == nil {
			t.Error("an open port loses its logins")
		}
	}
}

func TestWarnings(t *testing.T) {
	for file, want := range map[string]string{
		somePolicy:                                  "",
		somePolicy + "UserID = 'ann'":               `TopicPolicy "p" grants nothing`,
		"password_file = 'u'\n" + openListener:      "",
		"password_file = 'u'\nmqtt = ':1883'":       ":1883 has no TLS",
		"admin_password_file = 'a'\nadmin = ':909'": ":909 has no TLS",
	} {
		if got := strings.Join(mustLoad(t, file).Warnings(), "\n"); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	settings := mustLoad(t, "password_file = 'rota.toml'")
	if err := os.Chmod("rota.toml", 0o644); err != nil || len(settings.Warnings()) != 1 {
		t.Errorf("got %q, %v", settings.Warnings(), err)
	}
}
