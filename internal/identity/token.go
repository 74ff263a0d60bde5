package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is hw1_ROLE_BODY. The body is, in URL-safe base64, the pin; then the ID, the secret, the
// hub and the addresses, a line each; then a CRC-32 of the role and all of those.
const (
	tokenPrefix   = "hw1"
	maxTokenBytes = 16 << 10 // Room for maxAddresses of the longest names.
	tokenIDBytes  = 6
)

var (
	tokenShape    = regexp.MustCompile(`(?s)^(hw[0-9]{1,4})_(?:([a-z-]+)_(.*))?`)
	tokenEncoding = base64.RawURLEncoding.Strict()

	errTokenDamaged = errors.New("the token is cut short or mistyped: copy all of it again, as one word")
)

// Token is all that its holder needs to find a hub, to trust it, and to be trusted by it.
type Token struct {
	Role      string // Lower-case letters and '-'.
	Hub       string // The name of the hub's site.
	Addresses []string
	Pin       Pin
	// ID may be shown and logged. Secret may not.
	ID, Secret string
}

// NewToken returns a token with a random ID, and a secret of 128 random bits.
func NewToken(role, hub string, addresses []string, pin Pin) Token {
	id := make([]byte, tokenIDBytes)
	_, _ = rand.Read(id) // It never fails.
	return Token{Role: role, Hub: hub, Addresses: slices.Clone(addresses), Pin: pin, ID: hex.EncodeToString(id), Secret: rand.Text()}
}

// String returns the whole token, secret included, as one word that needs no quoting in a shell.
func (t Token) String() string {
	fields := append([]string{t.ID, t.Secret, t.Hub}, t.Addresses...)
	body := slices.Concat(t.Pin[:], []byte(strings.Join(fields, "\n")))
	body = binary.BigEndian.AppendUint32(body, checksum(t.Role, body))
	return tokenPrefix + "_" + t.Role + "_" + tokenEncoding.EncodeToString(body)
}

func checksum(role string, body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(role), body...))
}

// ParseToken reads what String wrote, with any space around it. Its errors quote none of text.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Token{}, errors.New("the token is empty")
	}
	if len(text) > maxTokenBytes {
		return Token{}, fmt.Errorf("the token is longer than the limit of %d bytes", maxTokenBytes)
	}
	parts := tokenShape.FindStringSubmatch(text)
	if parts == nil {
		return Token{}, fmt.Errorf("that is not a token: one begins with %q", tokenPrefix+"_")
	}
	if parts[1] != tokenPrefix {
		return Token{}, errors.New("the token is of a version that this build does not know: upgrade headwater")
	}
	body, err := tokenEncoding.DecodeString(parts[3])
	end := len(body) - crc32.Size
	if err != nil || end < len(Pin{}) || binary.BigEndian.Uint32(body[end:]) != checksum(parts[2], body[:end]) {
		return Token{}, errTokenDamaged
	}
	fields := strings.Split(string(body[len(Pin{}):end]), "\n")
	if len(fields) < 3 || slices.ContainsFunc(fields, unprintable) {
		return Token{}, errTokenDamaged
	}
	t := Token{Role: parts[2], Pin: Pin(body), ID: fields[0], Secret: fields[1], Hub: fields[2]}
	t.Addresses = append(t.Addresses, fields[3:]...)
	return t, nil
}

// unprintable keeps a forged token from putting control codes in a log or on a terminal.
func unprintable(field string) bool {
	return field == "" || !utf8.ValidString(field) || strings.ContainsFunc(field, func(r rune) bool { return !unicode.IsPrint(r) })
}

// Hash is what a hub stores in place of the secret. It covers the role too, so a token whose role
// has been rewritten does not match.
func (t Token) Hash() string {
	sum := sha256.Sum256([]byte(t.Role + "\n" + t.Secret))
	return hex.EncodeToString(sum[:])
}

// Matches reports, in constant time, whether hash is this token's.
func (t Token) Matches(hash string) bool {
	return subtle.ConstantTimeCompare([]byte(t.Hash()), []byte(hash)) == 1
}
