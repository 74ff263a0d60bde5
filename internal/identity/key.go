// Package identity says who is who in a fleet: its certificate authority, the credentials of its
// nodes, and the tokens of its operators.
//
// A peer is known by the authority's signature, its role and its site, never by a host name. Nodes
// judge no validity dates, since their clocks may read anything.
package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
)

const (
	keyBlock         = "PRIVATE KEY"
	requestBlock     = "CERTIFICATE REQUEST"
	certificateBlock = "CERTIFICATE"

	// maxPEMBytes is several times a certificate with maxAddresses of the longest names.
	maxPEMBytes = 64 << 10
	// keyHashBytes is long enough that nobody can make a key with the hash of another.
	keyHashBytes = 16
)

// NewKey returns a private key, in PEM.
func NewKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	return encode(keyBlock, der), nil
}

// NewRequest returns a certificate signing request for key, in PEM. It names nobody.
func NewRequest(key []byte) ([]byte, error) {
	private, err := parseKey(key)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
	if err != nil {
		return nil, fmt.Errorf("making a signing request: %w", err)
	}
	return encode(requestBlock, der), nil
}

// KeyOf checks the signature of a request, and returns the Holder.Key of a certificate for it.
func KeyOf(request []byte) (string, error) {
	public, err := parseRequest(request)
	if err != nil {
		return "", err
	}
	return hashKey(public)
}

// hashKey hashes the point itself, so that no choice of encoding gives one key two hashes.
func hashKey(key *ecdsa.PublicKey) (string, error) {
	point, err := key.Bytes()
	if err != nil {
		return "", fmt.Errorf("the public key is not valid: %w", err)
	}
	sum := sha256.Sum256(point)
	return hex.EncodeToString(sum[:keyHashBytes]), nil
}

func publicKey(key any) (*ecdsa.PublicKey, error) {
	public, ok := key.(*ecdsa.PublicKey)
	if !ok || public.Curve != elliptic.P256() {
		return nil, errors.New("the key is not an ECDSA P-256 key")
	}
	return public, nil
}

func parseKey(text []byte) (*ecdsa.PrivateKey, error) {
	key, err := parse(text, keyBlock, "the private key", x509.ParsePKCS8PrivateKey)
	if err != nil {
		return nil, err
	}
	private, ok := key.(*ecdsa.PrivateKey)
	if !ok || private.Curve != elliptic.P256() {
		return nil, errors.New("the private key is not an ECDSA P-256 key")
	}
	return private, nil
}

func parseRequest(text []byte) (*ecdsa.PublicKey, error) {
	request, err := parse(text, requestBlock, "the signing request", x509.ParseCertificateRequest)
	if err != nil {
		return nil, err
	}
	public, err := publicKey(request.PublicKey)
	if err != nil {
		return nil, err
	}
	if err := request.CheckSignature(); err != nil {
		return nil, fmt.Errorf("the signing request is not signed by its own key: %w", err)
	}
	return public, nil
}

// parse reads the first PEM block of the given kind.
func parse[T any](text []byte, kind, what string, fromDER func([]byte) (T, error)) (T, error) {
	var none T
	if len(text) > maxPEMBytes {
		return none, fmt.Errorf("%s is longer than the limit of %d bytes", what, maxPEMBytes)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != kind {
			continue
		}
		value, err := fromDER(block.Bytes)
		if err != nil {
			return none, fmt.Errorf("%s is damaged: %w", what, err)
		}
		return value, nil
	}
	return none, fmt.Errorf("%s is missing or damaged: there is no whole PEM block of type %s", what, kind)
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
