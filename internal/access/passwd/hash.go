package passwd

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
	"golang.org/x/crypto/bcrypt"
)

// New hashes use the least memory among OWASP's equivalent settings for Argon2id.
const (
	argonKiB    = 7 << 10
	argonPasses = 5
	saltSize    = 16
	sumSize     = 32
)

// The most that a hash in a file may cost, which bounds a login's memory and time.
const (
	maxArgonKiB    = 64 << 10
	maxArgonPasses = 16
	maxArgonLanes  = 16
	maxBcryptCost  = 14
	maxIterations  = 1_000_000
	minSumSize     = 16
)

// A Hash is a hashed password.
type Hash struct {
	text    string
	matches func(password []byte) bool
}

// String is the hash as the file has it.
func (h Hash) String() string { return h.text }

// Matches is slow on purpose.
func (h Hash) Matches(password []byte) bool { return h.matches(password) }

// NewHash hashes a password with Argon2id and a new salt.
func NewHash(password []byte) (Hash, error) {
	if len(password) == 0 || len(password) > MaxPassword {
		return Hash{}, fmt.Errorf("a password has 1 to %d bytes", MaxPassword)
	}
	salt := make([]byte, saltSize)
	rand.Read(salt)
	encode := base64.RawStdEncoding.EncodeToString
	sum := argon2.IDKey(password, salt, argonPasses, argonKiB, 1, sumSize)
	return parseHash(fmt.Sprintf("$argon2id$v=%d$m=%d,t=%d,p=1$%s$%s", argon2.Version, argonKiB, argonPasses, encode(salt), encode(sum)))
}

var (
	errNotHash = errors.New("the password is not hashed with Argon2id, bcrypt or one of Mosquitto's schemes; set it with rota passwd")
	errDamaged = errors.New("the hash is damaged")
	errCostly  = errors.New("the hash costs more than a login may; set the password with rota passwd")
)

// parseHash reads Argon2id, bcrypt, and Mosquitto's $6$ and $7$. Its errors do not quote text, which may be a password.
func parseHash(text string) (h Hash, err error) {
	h.text = text
	switch parts := strings.Split(text, "$"); {
	case len(parts) < 2 || parts[0] != "":
		err = errNotHash
	case parts[1] == "argon2id":
		h.matches, err = parseArgon(parts[2:])
	case parts[1] == "7":
		h.matches, err = parsePBKDF2(parts[2:])
	case parts[1] == "6":
		h.matches, err = salted(parts[2:], sha512.Size, func(password, salt []byte, _ int) []byte {
			sum := sha512.Sum512(slices.Concat(password, salt))
			return sum[:]
		})
		if !strings.HasSuffix(text, "==") { // crypt(3) has another $6$
			err = errNotHash
		}
	case slices.Contains([]string{"2a", "2b", "2y"}, parts[1]):
		h.matches, err = parseBcrypt([]byte(text))
	default:
		err = errNotHash
	}
	return h, err
}

// salted reads a salt and a sum of at least the given size, in base64.
func salted(parts []string, least int, derive func(password, salt []byte, size int) []byte) (func([]byte) bool, error) {
	if len(parts) != 2 {
		return nil, errDamaged
	}
	salt, saltErr := base64.RawStdEncoding.Strict().DecodeString(strings.TrimRight(parts[0], "="))
	sum, sumErr := base64.RawStdEncoding.Strict().DecodeString(strings.TrimRight(parts[1], "="))
	if saltErr != nil || sumErr != nil || len(salt) == 0 || len(sum) < least || len(sum) > 2*sha512.Size {
		return nil, errDamaged
	}
	return func(password []byte) bool {
		return subtle.ConstantTimeCompare(derive(password, salt, len(sum)), sum) == 1
	}, nil
}

func parseArgon(parts []string) (func([]byte) bool, error) {
	if len(parts) < 2 || parts[0] != "v="+strconv.Itoa(argon2.Version) {
		return nil, errDamaged
	}
	var memory, passes, lanes uint32
	_, err := fmt.Sscanf(parts[1]+"\n", "m=%d,t=%d,p=%d\n", &memory, &passes, &lanes)
	switch {
	case err != nil || passes == 0 || lanes == 0:
		return nil, errDamaged
	case memory > maxArgonKiB || passes > maxArgonPasses || lanes > maxArgonLanes:
		return nil, errCostly
	}
	return salted(parts[2:], minSumSize, func(password, salt []byte, size int) []byte {
		return argon2.IDKey(password, salt, passes, memory, uint8(lanes), uint32(size))
	})
}

func parsePBKDF2(parts []string) (func([]byte) bool, error) {
	if len(parts) == 0 {
		return nil, errDamaged
	}
	iterations, err := strconv.Atoi(parts[0])
	switch {
	case err != nil || iterations < 1:
		return nil, errDamaged
	case iterations > maxIterations:
		return nil, errCostly
	}
	return salted(parts[1:], sha512.Size, func(password, salt []byte, size int) []byte {
		sum, _ := pbkdf2.Key(sha512.New, string(password), salt, iterations, size) // nil matches nothing
		return sum
	})
}

func parseBcrypt(hash []byte) (func([]byte) bool, error) {
	const size = 60
	cost, err := bcrypt.Cost(hash)
	switch {
	case err != nil || len(hash) != size:
		return nil, errDamaged
	case cost > maxBcryptCost:
		return nil, errCostly
	}
	return func(password []byte) bool { return bcrypt.CompareHashAndPassword(hash, password) == nil }, nil
}
