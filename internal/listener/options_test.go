package listener

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/testcert"
)

func TestCertificateFiles(t *testing.T) {
	authority := testcert.NewAuthority("authority")
	own := authority.Issue("broker")
	certificate, key, ca := own.CertificatePEM, own.KeyPEM, authority.CertificatePEM
	pasted := func(text string) string { return "\ufeff  " + strings.ReplaceAll(text, "\n", " \r\n  ") }
	joined := strings.TrimSpace(certificate) + ca + key
	for name, test := range map[string]struct{ certificate, key, ca, want string }{
		"clean":             {certificate, key, ca, ""},
		"pasted":            {pasted(certificate) + pasted(ca), pasted(key), pasted(ca), ""},
		"all in one":        {joined, joined, ca, ""},
		"swapped":           {key, certificate, ca, `cert.pem": it holds no certificate`},
		"another's key":     {certificate, authority.KeyPEM, ca, `key.pem": tls: private key does not match`},
		"encrypted key":     {certificate, strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE"), ca, "passphrase"},
		"no key":            {certificate, "", ca, `key.pem": no such file`},
		"half a chain":      {certificate + ca[:200], key, ca, `cert.pem": a certificate in it is damaged`},
		"damaged authority": {certificate, key, ca + strings.Replace(ca, "MII", "AAA", 1), `ca.pem": certificate 2 in it`},
		"binary":            {certificate, key, "\x30\x82\x01\x00", `ca.pem": it is not PEM`},
	} {
		dir := t.TempDir()
		save := func(name, text string) string {
			path := filepath.Join(dir, name)
			if text == "" {
				return path
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			return path
		}
		var settings config.Settings
		settings.Listeners = []config.Listener{{
			Protocol: config.MQTT, TLSCert: save("cert.pem", test.certificate), TLSKey: save("key.pem", test.key), ClientCA: save("ca.pem", test.ca),
		}}
		all, err := Load(settings)
		if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), key[40:60])) {
			t.Fatalf("%s: got %v, want %q", name, err, test.want)
		}
		if err != nil {
			continue
		}
		for years, want := range map[int]string{-1: "not valid before", 0: "", 1: "expired"} {
			if got := all[0].Warning(time.Now().AddDate(years, 0, 0)); !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("%s, %d years on: %q", name, years, got)
			}
		}
	}
}
