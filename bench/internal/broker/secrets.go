package broker

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
)

// These lie beside configFile.
const (
	certificateFile = "certificate.pem"
	keyFile         = "key.pem"
	passwordFile    = "passwords"
)

// secrets returns the files that the settings call for, by name.
func (s Settings) secrets() (map[string]string, error) {
	files := map[string]string{}
	if s.Identity != nil {
		files[certificateFile], files[keyFile] = s.Identity.CertificatePEM, s.Identity.KeyPEM
	}
	if s.Username == "" {
		return files, nil
	}
	// Mosquitto's form, which Rota and FlashMQ read too, so that a login costs all the same.
	const iterations = 101
	salt, encode := []byte(rand.Text()[:12]), base64.StdEncoding.EncodeToString
	hash, err := pbkdf2.Key(sha512.New, s.Password, salt, iterations, sha512.Size)
	files[passwordFile] = fmt.Sprintf("%s:$7$%d$%s$%s\n", s.Username, iterations, encode(salt), encode(hash))
	return files, err
}
