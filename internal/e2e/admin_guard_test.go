package e2e

import (
	"crypto/tls"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rotamq/rota/internal/access/passwd"
	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/testcert"
)

func setAdminPassword(t *testing.T, path, password string) {
	t.Helper()
	hash, err := passwd.NewHash([]byte(password))
	amqpMust(t, err)
	amqpMust(t, passwd.Edit(path, func(f *passwd.File) error {
		f.Set("root", hash)
		return nil
	}))
}

func TestAdminLoginsFollowAReload(t *testing.T) {
	passwords := filepath.Join(t.TempDir(), "admins")
	setAdminPassword(t, passwords, "first-secret")
	o := operate(t, "", "--admin-password-file", passwords, "--log-level", "debug")
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/": 401, "/metrics": 401, "/debug/pprof/heap": 401} {
		if status, _ := o.Get(path); status != want {
			t.Errorf("%s: got %d, want %d", path, status, want)
		}
	}
	o.expect("POST /api/v1/reload", 401, "CWLNA0181")
	o.rotaAt([]string{"status"}, 1, "--user", "ROTA_ADMIN_PASSWORD")
	o.AdminUser, o.AdminPassword = "root", "first-secret"
	o.rotaAt([]string{"status"}, 0, "Clients 0")

	setAdminPassword(t, passwords, "second-secret")
	o.change("POST /api/v1/reload")
	o.expect("GET /api/v1/figures", 401, "CWLNA0181")
	o.AdminUser = "typed-secret"
	o.expect("GET /api/v1/figures", 401, "CWLNA0181")
	o.AdminUser, o.AdminPassword = "root", "second-secret"
	o.expectObjects("")
	o.WaitLog("refused a login")
	o.WaitLog("user=root", "/api/v1/reload")
	if strings.Contains(o.Log(), "-secret") {
		t.Errorf("a secret is in the log:\n%s", o.Log())
	}
}

func TestAdminReloadSaysWhenLoginsGo(t *testing.T) {
	admins, users := filepath.Join(t.TempDir(), "admins"), filepath.Join(t.TempDir(), "users")
	setAdminPassword(t, admins, "secret")
	setAdminPassword(t, users, "secret")
	o := operate(t, "")
	o.reload("admin_password_file = '" + admins + "'\npassword_file = '" + users + "'")
	o.expect("POST /api/v1/reload", 401, "CWLNA0181")
	if o.Try(rig.Connect{ID: "stranger"}).Connack.Reason < 0x80 {
		t.Error("a client got in without a login")
	}
	o.AdminUser, o.AdminPassword = "root", "secret"
	for _, rest := range []string{"admin_password_file = '" + admins + "'", "password_file = '" + users + "'", ""} {
		rig.WriteFile(t, o.Config, rest)
		o.expect("POST /api/v1/reload", 400, "CWLNA0372", "AllowEveryone")
	}
	o.change("POST /api/v1/reload?AllowEveryone=true", "clients may connect without", "no longer needs a login")
}

func TestAdminTLSFollowsAReload(t *testing.T) {
	dir := t.TempDir()
	certificate, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	install := func() *testcert.Identity {
		authority := testcert.NewAuthority("ca")
		server := authority.Issue("localhost")
		rig.WriteFile(t, certificate, "\ufeff"+strings.ReplaceAll(server.CertificatePEM, "\n", "\r\n"))
		rig.WriteFile(t, key, server.KeyPEM)
		return authority
	}
	first := install()
	o := operate(t, "", "--admin-tls-cert", certificate, "--admin-tls-key", key)
	status := func(trusted *testcert.Identity, want int, part string) {
		t.Helper()
		o.rotaAt([]string{"status", "--cafile", rig.WriteFile(t, filepath.Join(dir, "ca.pem"), trusted.CertificatePEM)}, want, part)
	}
	status(first, 0, "Version")
	o.rotaAt([]string{"status"}, 1, "HTTPS")

	rig.WriteFile(t, key, "half written")
	o.Signal(syscall.SIGHUP)
	o.WaitLog("ERROR", "admin_tls_key")
	status(first, 0, "admin_tls_key")
	second := install()
	o.Signal(syscall.SIGHUP)
	o.WaitLog("reloaded the configuration")
	status(second, 0, "Version")
	status(first, 1, "certificate")

	// Closed connections must give their places back.
	for range 40 {
		conn, err := (&tls.Dialer{Config: second.Client(nil)}).DialContext(t.Context(), "tcp", o.Admin)
		amqpMust(t, err)
		conn.Close()
	}
	status(second, 0, "Version")
}

func TestAdminRefusesForeignPagesUntilAllowed(t *testing.T) {
	o := operate(t, "")
	post := func(host, origin, kind string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+o.Admin+"/ima/v1/configuration",
			strings.NewReader(`{"AdminSubscription": {"/g/t": {}}}`))
		amqpMust(t, err)
		request.Host, request.Close, request.Header = host, true, http.Header{"Origin": {origin}, "Content-Type": {kind}}
		response, err := http.DefaultClient.Do(request)
		amqpMust(t, err)
		response.Body.Close()
		return response.StatusCode
	}
	const form = "application/x-www-form-urlencoded"
	if got := [3]int{post("rota.example", "", form), post("", "https://ops.example", form), post("", "", "text/plain")}; got != [3]int{403, 403, 400} {
		t.Errorf("got %v", got)
	}
	o.expectObjects("")
	o.reload("admin_hosts = ['rota.example']\nadmin_origins = ['https://ops.example']")
	if got := [2]int{post("rota.example", "", form), post("", "https://ops.example", form)}; got != [2]int{200, 200} {
		t.Errorf("once allowed, got %v", got)
	}
}
