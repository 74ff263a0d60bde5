package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func sampleToken() Token {
	return NewToken("read-only", "core", []string{"hub.example:7443", "[::1]:7443"}, Pin{1, 2, 3})
}

func TestATokenIsOneWordThatReadsBack(t *testing.T) {
	for _, token := range []Token{sampleToken(), NewToken("admin", "zürich 1", nil, Pin{})} {
		require.Regexp(t, `^hw1_[-_a-zA-Z0-9]+$`, token.String())
		read, err := ParseToken(" " + token.String() + "\r\n")
		require.NoError(t, err)
		require.Equal(t, token, read)
	}
}

func TestTheLargestTokenFits(t *testing.T) {
	name := strings.Repeat("h", maxNameBytes)
	_, err := ParseToken(NewToken("join", name, slices.Repeat([]string{name + ":65535"}, maxAddresses), Pin{}).String())
	require.NoError(t, err)
}

func TestEveryCutAndSlipIsNoticed(t *testing.T) {
	text := sampleToken().String()
	for i := range len(text) {
		slip := "a"
		if text[i] == 'a' {
			slip = "b"
		}
		for _, bad := range []string{text[:i], text[:i] + slip + text[i+1:], text[:i] + text[i+1:]} {
			_, err := ParseToken(bad)
			require.Error(t, err, bad)
			require.NotContains(t, err.Error(), text[20:30])
		}
	}
}

func TestBadTokensAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "empty",
		"password":                           "not a token",
		"hw2_join_AAAA":                      "upgrade headwater",
		"hw1_":                               "cut short",
		strings.Repeat("x", maxTokenBytes+1): "limit",
		NewToken("join", "\x1b[2J", nil, Pin{}).String(): "mistyped",
	} {
		_, err := ParseToken(text)
		require.ErrorContains(t, err, want)
	}
}

func TestAHashCoversTheSecretAndTheRole(t *testing.T) {
	token := sampleToken()
	require.True(t, token.Matches(token.Hash()))
	require.False(t, token.Matches(""))
	require.False(t, sampleToken().Matches(token.Hash()))
	promoted := token
	promoted.Role = "admin"
	require.False(t, promoted.Matches(token.Hash()))
}

func FuzzParseToken(f *testing.F) {
	f.Add(sampleToken().String(), "core")
	f.Add("hw1_join_", "a\n\nb")
	f.Fuzz(func(t *testing.T, text, hub string) {
		// The second has a good checksum, which random text hardly ever does.
		for _, text := range []string{text, Token{Role: "join", ID: "1", Secret: "2", Hub: hub}.String()} {
			token, err := ParseToken(text)
			if err != nil {
				continue
			}
			require.False(t, slices.ContainsFunc(append([]string{token.ID, token.Secret, token.Hub}, token.Addresses...), unprintable))
			again, err := ParseToken(token.String())
			require.NoError(t, err)
			require.Equal(t, token, again)
		}
	})
}
