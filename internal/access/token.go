package access

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/rotamq/rota/internal/access/passwd"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/textfile"
)

const (
	maxTokenSize   = 16 << 10
	maxTokenGroups = 256
	// clockSkew is how early a token may be used. It is never taken late.
	clockSkew = 30 * time.Second
)

// tokens is which JSON Web Tokens are taken.
type tokens struct {
	keys   []signingKey
	claims claimRules
}

type claimRules struct{ issuer, audience, user, groups string }

func loadTokens(s config.Settings) (*tokens, error) {
	t := &tokens{claims: claimRules{s.JWTIssuer, s.JWTAudience, s.JWTUserClaim, s.JWTGroupsClaim}}
	for _, file := range []struct {
		key, path string
		parse     func(text string) ([]signingKey, error)
	}{{"jwt_key_file", s.JWTKeyFile, parsePublicKeys}, {"jwt_secret_file", s.JWTSecretFile, parseSecret}} {
		if file.path == "" {
			continue
		}
		text, err := textfile.Read(file.path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.key, err)
		}
		keys, err := file.parse(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", file.key, file.path, err)
		}
		for _, key := range keys {
			// A change of the claim rules revokes a login, as one of its key does.
			key.fingerprint = fingerprintOf(string(key.fingerprint), s.JWTIssuer, s.JWTAudience, s.JWTUserClaim, s.JWTGroupsClaim)
			t.keys = append(t.keys, key)
		}
	}
	if t.keys == nil {
		return nil, nil
	}
	return t, nil
}

// looksLikeToken goes by the three parts, of which the first encodes a JSON object.
func looksLikeToken(password []byte) bool {
	return bytes.HasPrefix(password, []byte("eyJ")) && bytes.Count(password, []byte(".")) == 2
}

func badToken(cause string) error { return fmt.Errorf("%w: the token %s", ErrBadLogin, cause) }

// verify fills l in from a token.
func (t *tokens) verify(text string, l *login) error {
	if len(text) > maxTokenSize {
		return badToken(fmt.Sprintf("is past the limit of %d bytes", maxTokenSize))
	}
	// A token that is read from a file often brings its line end along.
	text = strings.TrimSpace(text)
	claims := jwt.MapClaims{}
	parsed, parts, err := jwt.NewParser().ParseUnverified(text, claims)
	if err != nil || parsed.Header["crit"] != nil {
		return badToken("is malformed")
	}
	id, _ := parsed.Header["kid"].(string)
	signer := slices.IndexFunc(t.keys, func(key signingKey) bool {
		return (id == "" || key.id == "" || id == key.id) && slices.Contains(key.algorithms, parsed.Method.Alg()) &&
			parsed.Method.Verify(parts[0]+"."+parts[1], parsed.Signature, key.key) == nil
	})
	if signer < 0 {
		return badToken("is not signed by a trusted key")
	}
	l.Signer = t.keys[signer].fingerprint
	return t.claims.read(claims, l)
}

// read quotes nothing of the token in its errors.
func (rules *claimRules) read(claims jwt.MapClaims, l *login) error {
	options := []jwt.ParserOption{jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew), jwt.WithIssuer(rules.issuer)}
	if rules.audience != "" {
		options = append(options, jwt.WithAudience(rules.audience))
	}
	err := jwt.NewValidator(options...).Validate(claims)
	expires, _ := claims.GetExpirationTime()
	audiences, _ := claims.GetAudience()
	user, _ := claim(claims, rules.user).(string)
	switch {
	case expires == nil:
		return badToken("has no exp claim")
	case !expires.After(time.Now()):
		return badToken("has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return badToken("is not valid yet")
	case err != nil:
		return badToken("has a wrong or missing iss, aud or nbf claim")
	case rules.audience == "" && len(audiences) > 0: // RFC 7519, section 4.1.3
		return badToken("has an aud claim, but jwt_audience is not set")
	case user == "" || len(user) > passwd.MaxUser:
		return badToken(fmt.Sprintf("needs a user of 1 to %d bytes in its %s claim", passwd.MaxUser, rules.user))
	}
	l.User, l.expires = user, expires.Time
	groups := claim(claims, rules.groups)
	list, isList := groups.([]any)
	if !isList && groups != nil {
		list = []any{groups}
	}
	for _, item := range list {
		group, ok := item.(string)
		if !ok || len(list) > maxTokenGroups {
			return badToken(fmt.Sprintf("may list up to %d names in its %s claim", maxTokenGroups, rules.groups))
		}
		l.TokenGroups = append(l.TokenGroups, group)
	}
	return nil
}

// claim also follows a path such as realm_access.roles.
func claim(claims map[string]any, name string) any {
	outer, inner, dotted := strings.Cut(name, ".")
	if nested, ok := claims[outer].(map[string]any); ok && dotted && claims[name] == nil {
		return claim(nested, inner)
	}
	if name == "" {
		return nil
	}
	return claims[name]
}

func (t *tokens) trusts(signer fingerprint) bool {
	return t != nil && slices.ContainsFunc(t.keys, func(key signingKey) bool { return key.fingerprint == signer })
}
