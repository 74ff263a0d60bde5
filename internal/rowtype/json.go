package rowtype

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
)

func jsonValues(t reflect.Type, path string) (conversion, error) {
	check := jsonCheck{known: ancestors[jsonUse, struct{}]{}}
	if err := check.value(t, path, true); err != nil {
		return conversion{}, err
	}
	return each(batch.JSON, "json "+check.shape.String(), !takesNull(t), MaxValueBytes, func(dst []byte, p unsafe.Pointer) ([]byte, bool, error) {
		if isNil(t, p) {
			return dst, true, nil
		}
		data, err := appendJSON(dst, reflect.NewAt(t, p))
		return data, err == nil && takesNull(t) && string(data[len(dst):]) == "null", err
	}, func(data []byte, p unsafe.Pointer) (err error) {
		defer catch(jsonMethods.readName, &err)
		return json.Unmarshal(data, reflect.NewAt(t, p).Interface())
	}), nil
}

var errNotUTF8 = errors.New("it holds text that is not UTF-8, which JSON cannot: use []byte")

func appendJSON(dst []byte, v reflect.Value) (_ []byte, err error) {
	defer catch(jsonMethods.writeName, &err)
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v.Interface()); err != nil {
		return dst, err
	}
	// encoding/json writes this escape in place of a bad byte, and says nothing.
	if text := out.Bytes()[len(dst):]; !utf8.Valid(text) || bytes.Contains(text, []byte(`\ufffd`)) && hasBadText(v, 0) {
		return dst, errNotUTF8
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// hasBadText reports whether encoding/json finds a string in v that is not UTF-8.
func hasBadText(v reflect.Value, depth int) bool {
	if !v.IsValid() || depth > MaxDepth || jsonMethods.writes(v.Type()) || textMethods.writes(v.Type()) {
		return false
	}
	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return hasBadText(v.Elem(), depth+1)
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, elem := range v.Seq2() {
			if hasBadText(key, depth+1) || hasBadText(elem, depth+1) {
				return true
			}
		}
	case reflect.Struct:
		for f, elem := range v.Fields() {
			if (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" && hasBadText(elem, depth+1) {
				return true
			}
		}
	}
	return false
}

// jsonCheck refuses the types of which encoding/json would not read back all that it was given.
type jsonCheck struct {
	known ancestors[jsonUse, struct{}]
	shape strings.Builder
}

// jsonUse is a type in some place. encoding/json calls the methods of a pointer only where it can
// take an address, which it cannot in a map.
type jsonUse struct {
	t           reflect.Type
	addressable bool
}

func (c *jsonCheck) value(t reflect.Type, path string, addressable bool) error {
	_, err := c.known.visit(jsonUse{t, addressable}, &c.shape, func(*struct{}) error { return c.describe(t, path, addressable) })
	return err
}

func (c *jsonCheck) describe(t reflect.Type, path string, addressable bool) error {
	for _, m := range []*methods{jsonMethods, textMethods} {
		switch {
		case !m.writes(t):
			continue
		case m.lender(t) != "":
			return fmt.Errorf("%s embeds %s, whose %s may stand for all of it: give that field a name", path, m.lender(t), m.writeName)
		case !m.reads(t):
			return fmt.Errorf("%s has type %s, which has %s but no %s to read it back: add that method", path, t, m.writeName, m.readName)
		case !addressable && !t.Implements(m.writer):
			return fmt.Errorf("%s has type %s, whose %s is not called in a map: use *%[2]s", path, t, m.writeName)
		}
		c.shape.WriteString(m.writeName)
		return nil
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		c.shape.WriteString("{")
		defer c.shape.WriteString("}")
		return c.fields(t, path, addressable, map[string]string{})
	case kind == reflect.Pointer:
		c.shape.WriteString("*")
		return c.value(t.Elem(), path, true)
	case kind == reflect.Slice:
		c.shape.WriteString("[]")
		return c.value(t.Elem(), path+"[]", true)
	case kind == reflect.Array:
		fmt.Fprintf(&c.shape, "[%d]", t.Len())
		return c.value(t.Elem(), path+"[]", addressable)
	case kind == reflect.Map:
		key := t.Key()
		if plain := key.Kind() == reflect.String || isInteger(key.Kind()); !plain && !textMethods.on(key) {
			return fmt.Errorf("%s has keys of type %s, which JSON cannot hold: use strings or integers", path, key)
		}
		c.shape.WriteString("map ")
		if err := c.value(key, path+"[key]", false); err != nil {
			return err
		}
		c.shape.WriteString(" ")
		return c.value(t.Elem(), path+"[]", false)
	case kind == reflect.Interface && t.NumMethod() == 0, kind == reflect.Bool, kind == reflect.String,
		kind == reflect.Float32, kind == reflect.Float64, isInteger(kind):
		c.shape.WriteString(kindShape(kind))
		return nil
	default:
		return fmt.Errorf("%s has type %s, which a row cannot hold: use plain data, or leave it out with the tag `json:\"-\"`", path, t)
	}
}

// fields checks a struct, or one that is embedded in another whose names so far are given.
func (c *jsonCheck) fields(t reflect.Type, path string, addressable bool, names map[string]string) error {
	for f := range t.Fields() {
		tag, at := f.Tag.Get("json"), path+"."+f.Name
		if tag == "-" || f.Name == "_" {
			continue
		}
		name, _, _ := strings.Cut(tag, ",")
		inner, pointer := f.Type, f.Type.Kind() == reflect.Pointer
		if pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && name == "" && inner.Kind() == reflect.Struct
		if !f.IsExported() && (!embedded || pointer) {
			return fmt.Errorf("%s is not exported, so it would be lost from a column of JSON: export it, or leave it out with the tag `json:\"-\"`", at)
		}
		name = cmp.Or(name, f.Name)
		if embedded {
			name = "embedded " + inner.String()
		}
		if other, ok := names[name]; ok {
			return fmt.Errorf("%s and %s have the same name in JSON, so one would be lost: rename it with the tag `json:\"name\"`", other, at)
		}
		names[name] = at
		var err error
		if embedded {
			err = c.fields(inner, at, addressable || pointer, names)
		} else {
			fmt.Fprintf(&c.shape, " %q ", name)
			err = c.value(f.Type, at, addressable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isInteger(kind reflect.Kind) bool { return kind >= reflect.Int && kind <= reflect.Uint64 }

// kindShape names a kind alike on every CPU.
func kindShape(kind reflect.Kind) string {
	if kind == reflect.Int || kind == reflect.Uint {
		return kind.String() + "64"
	}
	return kind.String()
}
