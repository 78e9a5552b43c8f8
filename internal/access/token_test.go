package access

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const testSecret = "0123456789abcdef0123456789abcdef"

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func publicPEM(key crypto.Signer) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))}))
}

// sign makes a good token for ann, with changes. A nil claim is left out.
func sign(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return must(jwt.NewWithClaims(method, claims).SignedString(key))
}

func TestTokenKeys(t *testing.T) {
	t.Parallel()
	ec, stranger := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edPublic, ed, _ := ed25519.GenerateKey(nil)
	encode, point := base64.RawURLEncoding.EncodeToString, must(ec.PublicKey.Bytes())
	pems := publicPEM(rsaKey()) + publicPEM(ec) + publicPEM(ed)
	for name, file := range map[string]string{
		"PEM":             pems,
		"PEM from a mail": "\uFEFF  " + strings.ReplaceAll(pems, "\n", " \r\n  "),
		"JWK set": fmt.Sprintf(`{"keys": [{"kty":"RSA","alg":"RS256","kid":"1","n":%q,"e":"AQAB"}, {"kty":"EC","crv":"P-256","x":%q,"y":%q},
			{"kty":"OKP","crv":"Ed25519","x":%q}, {"kty":"RSA","use":"enc"}]}`, encode(rsaKey().N.Bytes()), encode(point[1:33]), encode(point[33:]), encode(edPublic)),
	} {
		w := newWorld(t)
		w.write("keys", file)
		w.load("jwt_key_file = 'keys'")
		for token, good := range map[string]bool{
			sign(jwt.SigningMethodRS256, rsaKey(), nil):                                      true,
			sign(jwt.SigningMethodES256, ec, nil) + "\n":                                     true,
			sign(jwt.SigningMethodEdDSA, ed, nil):                                            true,
			sign(jwt.SigningMethodPS256, rsaKey(), nil):                                      name != "JWK set",
			sign(jwt.SigningMethodES256, stranger, nil):                                      false,
			sign(jwt.SigningMethodHS256, []byte(file), nil):                                  false,
			sign(jwt.SigningMethodHS256, []byte(edPublic), nil):                              false,
			sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil):               false,
			sign(jwt.SigningMethodEdDSA, ed, jwt.MapClaims{"x": make([]byte, maxTokenSize)}): false,
			"eyJ.a.b":  false,
			"password": false,
		} {
			if id, err := w.login("claimed", token); good && id.User() != "ann" || !good && !errors.Is(err, ErrBadLogin) {
				t.Errorf("%s, %.40s: got %q, %v", name, token, id.User(), err)
			}
		}
	}
}

func TestBadKeyFiles(t *testing.T) {
	t.Parallel()
	w, good := newWorld(t), publicPEM(rsaKey())
	for _, c := range [][3]string{
		{"jwt_secret_file", "short\n", "fewer than 32 bytes"},
		{"jwt_secret_file", good, "use jwt_key_file"},
		{"jwt_key_file", testSecret, "want 1 to 32 public signing keys"},
		{"jwt_key_file", good + good[:100], "damaged"},
		{"jwt_key_file", strings.ReplaceAll(good, "PUBLIC", "PRIVATE"), `key 1: want a PUBLIC KEY`},
		{"jwt_key_file", publicPEM(must(rsa.GenerateKey(rand.Reader, 1024))), "at least 2048 bits"},
		{"jwt_key_file", `{"keys": [{"kty":"oct","k":"AAAA"}]}`, "key 1: want an RSA"},
		{"jwt_key_file", `{"keys": [{"kty":"OKP","crv":"Ed25519","x":"AAAA"}]}`, "key 1: want an RSA"},
	} {
		w.write("key", c[1])
		if err := w.tryLoad(c[0] + " = 'key'"); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), testSecret) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

func TestTokenClaims(t *testing.T) {
	w, now := newWorld(t), time.Now().Unix()
	w.write("secret", testSecret+"\r\n")
	const strict = "jwt_issuer = 'idp'\njwt_audience = 'rota'"
	for _, c := range []struct {
		file   string
		claims jwt.MapClaims
		want   string
	}{
		{"", jwt.MapClaims{"iss": "any", "nbf": now + 5, "groups": "one"}, ""},
		{"", jwt.MapClaims{"exp": nil}, "no exp claim"},
		{"", jwt.MapClaims{"exp": now - 1}, "has expired"},
		{"", jwt.MapClaims{"nbf": now + 3000}, "not valid yet"},
		{"", jwt.MapClaims{"aud": "another"}, "jwt_audience is not set"},
		{"", jwt.MapClaims{"sub": nil}, "in its sub claim"},
		{"", jwt.MapClaims{"groups": []int{1}}, "in its groups claim"},
		{"", jwt.MapClaims{"groups": make([]string, maxTokenGroups+1)}, "up to 256 names"},
		{strict, jwt.MapClaims{"iss": "idp", "aud": []string{"other", "rota"}}, ""},
		{strict, jwt.MapClaims{"iss": "idp", "aud": "other"}, "wrong or missing"},
		{strict, jwt.MapClaims{"iss": "idp"}, "wrong or missing"},
		{strict, jwt.MapClaims{"aud": "rota"}, "wrong or missing"},
	} {
		_, err := w.load("jwt_secret_file = 'secret'", c.file).login("", sign(jwt.SigningMethodHS256, []byte(testSecret), c.claims))
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %q", c.claims, err, c.want)
		}
	}
}

func TestATokenBringsGroupsAndAnEnd(t *testing.T) {
	w, expires := newWorld(t), time.Now().Add(time.Hour).Truncate(time.Second)
	w.write("secret", testSecret)
	file := "jwt_secret_file = 'secret'\njwt_user_claim = 'name'\njwt_groups_claim = 'realm.roles'\n[groups]\nlocal = ['bob']\n" +
		topicPolicy("p", "${GroupID}", "Publish", everyone)
	id, err := w.load(file).login("", sign(jwt.SigningMethodHS512, []byte(testSecret),
		jwt.MapClaims{"name": "bob", "exp": expires.Unix(), "realm": map[string]any{"roles": []string{"remote"}}}))
	if err != nil {
		t.Fatal(err)
	}
	r := id.Rights("c")
	if w.load(file); r.User() != "bob" || !r.Expires().Equal(expires) || !mayPublish(r, "local") || !mayPublish(r, "remote") {
		t.Errorf("got %q until %v, revoked: %v", r.User(), r.Expires(), r.Revoked())
	}
	if w.load("jwt_issuer = 'new'", file); r.Revoked() == nil {
		t.Error("the login outlives its issuer")
	}
	w.write("secret", testSecret+"new")
	if w.load(file); r.Revoked() == nil {
		t.Error("the login outlives its key")
	}
}
