package typed

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/rowtype"
)

// Table is what a user's source, sink or format knows of a table.
type Table[O any] struct {
	Name, Site string
	Options    O
}

// optionSet reads a table's options into the fields of an O.
type optionSet[O any] struct {
	defaults O
	fields   []optionField
}

type optionField struct {
	index    int
	key      string
	required bool
}

// engineKeys are read by the runtime from every table.
var engineKeys = []string{
	"connector", "scope", "scan.parallelism", "sink.parallelism", "scan.watermark.max-future", "scan.watermark.idle-timeout",
	"scan.shed-after",
}

func newOptionSet[O any](prefix string) (*optionSet[O], error) {
	s, t := &optionSet[O]{}, reflect.TypeFor[O]()
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("its options are %s, not a struct; use struct{} for none", t)
	}
	for i := range t.NumField() {
		f := t.Field(i)
		key, tagged := f.Tag.Lookup("headwater")
		if !tagged {
			key = strings.ReplaceAll(rowtype.ColumnName(f.Name), "_", "-")
		}
		if key == "-" {
			continue
		}
		key = prefix + key
		value, optional := f.Tag.Lookup("default")
		var list option.List
		if optional {
			list = option.List{{Key: key, Value: value}}
		}
		r := option.NewReader(list, diag.Pos{}, nil)
		switch {
		case !f.IsExported():
			return nil, fmt.Errorf("field %s of its options is not exported; export it, or tag it `headwater:\"-\"`", f.Name)
		case key == prefix || slices.Contains(engineKeys, key) || slices.Contains(s.keys(), key):
			return nil, fmt.Errorf("field %s of its options cannot have the key '%s'; give it another, as in `headwater:\"key\"`", f.Name, key)
		case strings.Contains(value, "${"):
			return nil, fmt.Errorf("the default of option '%s' has a variable; write that in the table's options", key)
		case readOption(r, key, reflect.ValueOf(&s.defaults).Elem().Field(i)) == "":
			return nil, fmt.Errorf("field %s of its options is %s; use a string, a bool, a signed integer, a float64 or a time.Duration", f.Name, f.Type)
		case r.Err() != nil:
			return nil, fmt.Errorf("the default of %w", r.Err())
		}
		s.fields = append(s.fields, optionField{i, key, !optional})
	}
	return s, nil
}

func (s *optionSet[O]) keys() (keys []string) {
	for _, f := range s.fields {
		keys = append(keys, f.key)
	}
	return keys
}

// read reports mistakes through r.
func (s *optionSet[O]) read(table connector.Table, r *option.Reader) Table[O] {
	t := Table[O]{table.Name, table.Site, s.defaults}
	for _, f := range s.fields {
		if example := readOption(r, f.key, reflect.ValueOf(&t.Options).Elem().Field(f.index)); f.required {
			r.Require(f.key, example)
		}
	}
	return t
}

// readOption changes v if key is set. It returns a value to show in a hint, or "" if no option can
// be of v's type.
func readOption(r *option.Reader, key string, v reflect.Value) (example string) {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		v.SetInt(int64(r.Duration(key, time.Duration(v.Int()))))
		return "30 s"
	case v.Kind() == reflect.String:
		v.SetString(r.String(key, v.String()))
		return "..."
	case v.Kind() == reflect.Bool:
		v.SetBool(r.Bool(key, v.Bool()))
		return "true"
	case v.Kind() == reflect.Float64:
		v.SetFloat(r.Float(key, v.Float()))
		return "2.5"
	case v.CanInt():
		greatest := int64(math.MaxInt64) >> (64 - v.Type().Bits())
		v.SetInt(r.Int(key, v.Int(), -greatest-1, greatest))
		return "1"
	}
	return ""
}
