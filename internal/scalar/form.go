package scalar

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/headwater/headwater/internal/batch"
)

// AppendParsed appends the value that text stands for in a STRING column of the given form. If there
// is none, it returns dst as it was.
func AppendParsed(dst, text []byte, form batch.Form) (_ []byte, ok bool) {
	switch {
	case form == batch.Binary:
		if out, err := base64.StdEncoding.AppendDecode(dst, text); err == nil {
			return out, true
		}
	case !utf8.Valid(text):
	case form == batch.JSON:
		if out := bytes.NewBuffer(dst); json.Compact(out, text) == nil {
			return out.Bytes(), true
		}
	default:
		return append(dst, text...), true
	}
	return dst, false
}

// ParseInterval reads a length of time of up to 292 years, as AppendInterval writes it or as Go
// does: PT1M30S or 1m30s.
func ParseInterval(text []byte) (micros int64, ok bool) {
	s := string(text)
	unsigned := strings.TrimPrefix(s, "-")
	if rest, iso := strings.CutPrefix(unsigned, "PT"); iso {
		if strings.Trim(rest, "0123456789.HMS") != "" || strings.Contains(rest, "MS") {
			return 0, false
		}
		s = s[:len(s)-len(unsigned)] + strings.ToLower(rest)
	}
	d, err := time.ParseDuration(s)
	return d.Microseconds(), err == nil
}
