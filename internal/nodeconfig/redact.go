package nodeconfig

import (
	"errors"
	"regexp"
	"strings"

	"github.com/headwater/headwater/internal/diag"
)

// secret matches a token, or a URL's password. What is to be hidden is in one of its groups.
var secret = regexp.MustCompile(`hw[0-9]+_[a-z-]+_([\w-]+)|://[^\s:/@]*:([!-~]+)@`)

// redact hides the secrets that a mistake quotes, or that are on the line which its caret marks.
func redact(err error) error {
	mistake, ok := errors.AsType[*diag.Error](err)
	if !ok {
		return err
	}
	mistake.Msg = mask(mistake.Msg)
	if file := mistake.Pos.Source; file != nil {
		mistake.Pos.Source = &diag.Source{Name: file.Name, Text: mask(file.Text)}
	}
	return mistake
}

// mask keeps the length of text, so that positions in it hold.
func mask(text string) string {
	masked := []byte(text)
	for _, at := range secret.FindAllStringSubmatchIndex(text, -1) {
		start, end := max(at[2], at[4]), max(at[3], at[5])
		copy(masked[start:], strings.Repeat("*", end-start))
	}
	return string(masked)
}
