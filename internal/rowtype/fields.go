package rowtype

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	tagKey      = "headwater"
	valueColumn = "value" // The only column of a type that is not a struct.
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

func rowColumns(t reflect.Type, private bool) ([]column, error) {
	if t.Kind() == reflect.Pointer && isRecord(t.Elem()) {
		return nil, fmt.Errorf("%s is a pointer, and rows are values: use %s", t, t.Elem())
	}
	if !isRecord(t) {
		c, err := rowConversion(t, nameOf(t))
		return []column{{conversion: c, name: valueColumn, path: nameOf(t)}}, err
	}
	columns, err := appendRowFields(nil, t, nameOf(t), 0, private)
	if err != nil {
		return nil, err
	}
	// SQL and the formats match names in any letter case.
	paths := map[string]string{}
	for _, c := range columns {
		if c.private {
			continue
		}
		if strings.HasPrefix(c.name, "$") || !utf8.ValidString(c.name) || strings.ContainsFunc(c.name, unicode.IsControl) {
			return nil, fmt.Errorf("%s is column %q, but a name must be plain text that does not start with $: rename it with the tag `headwater:\"name\"`", c.path, c.name)
		}
		if other, ok := paths[strings.ToLower(c.name)]; ok {
			return nil, fmt.Errorf("%s and %s are both column %q: rename one with the tag `headwater:\"name\"`", other, c.path, c.name)
		}
		paths[strings.ToLower(c.name)] = c.path
	}
	return columns, nil
}

// isRecord reports whether t is a struct whose fields are its columns. One that hides its fields
// and can write itself, as netip.Addr does, is a single value.
func isRecord(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || isTime(t) {
		return false
	}
	for f := range t.Fields() {
		if f.IsExported() || f.Anonymous {
			return true
		}
	}
	return !jsonMethods.on(t) && !textMethods.on(t)
}

func appendRowFields(columns []column, t reflect.Type, path string, offset uintptr, private bool) ([]column, error) {
	for _, f := range storedFields(t) {
		tag := cmp.Or(f.Tag.Get(tagKey), f.Tag.Get("json"))
		name, _, _ := strings.Cut(tag, ",")
		c := column{name: cmp.Or(name, snakeCase(f.Name)), path: path + "." + f.Name, offset: offset + f.Offset}
		var err error
		switch embedded := f.Anonymous && name == ""; {
		case embedded && isRecord(f.Type):
			columns, err = appendRowFields(columns, f.Type, c.path, c.offset, private)
		case embedded && f.Type.Kind() == reflect.Pointer && isRecord(f.Type.Elem()):
			err = fmt.Errorf("%s is an embedded pointer: embed %s itself, or give the field a name", c.path, f.Type.Elem())
		case tag == "-" || !f.IsExported() && f.Tag.Get(tagKey) == "":
			if private {
				c.conversion, err = storedConversion(f.Type, c.path)
				c.name, c.private, c.required = PrivatePrefix+snakeCase(f.Name), true, false
				columns = append(columns, c)
			}
		default:
			c.conversion, err = rowConversion(f.Type, c.path)
			columns = append(columns, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func storedColumns(t reflect.Type) ([]column, error) {
	columns, err := appendStored(nil, t, "", nameOf(t), 0)
	seen := map[string]int{}
	for i := range columns {
		c := &columns[i]
		if seen[c.name]++; seen[c.name] > 1 {
			c.name = fmt.Sprintf("%s#%d", c.name, seen[c.name])
		}
	}
	return columns, err
}

// appendStored flattens structs at any depth. It takes no name from a tag, so that a change to how
// a type is shown keeps its state.
func appendStored(columns []column, t reflect.Type, name, path string, offset uintptr) ([]column, error) {
	if t.Kind() != reflect.Struct || isOpaque(t) {
		c, err := storedConversion(t, path)
		return append(columns, column{conversion: c, name: cmp.Or(name, valueColumn), path: path, offset: offset}), err
	}
	if name != "" {
		name += "."
	}
	for _, f := range storedFields(t) {
		var err error
		if columns, err = appendStored(columns, f.Type, name+snakeCase(f.Name), path+"."+f.Name, offset+f.Offset); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func storedFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
		return f.Name == "_" || f.Tag.Get(tagKey) == "-"
	})
}

// snakeCase turns DeviceID into device_id, HTTPStatus into http_status and UserIDs into user_ids.
func snakeCase(name string) string {
	runes := []rune(name)
	lower := func(i int) bool { return i < len(runes) && unicode.IsLower(runes[i]) }
	var out []rune
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			plural := lower(i+1) && runes[i+1] == 's' && !lower(i+2)
			if !unicode.IsUpper(runes[i-1]) || lower(i+1) && !plural {
				out = append(out, '_')
			}
		}
		out = append(out, unicode.ToLower(r))
	}
	return string(out)
}

// nameOf returns what messages call t.
func nameOf(t reflect.Type) string {
	if t.Kind() == reflect.Struct && t.Name() == "" {
		return "struct"
	}
	return cmp.Or(t.Name(), t.String())
}

func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// contains reports whether a value of t has a part of one of the kinds, not counting what it
// points to. A time has no parts.
func contains(t reflect.Type, kinds ...reflect.Kind) bool {
	switch {
	case t.Kind() == reflect.Array:
		return contains(t.Elem(), kinds...)
	case t.Kind() == reflect.Struct && !isTime(t):
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return contains(f.Type, kinds...) })
	default:
		return slices.Contains(kinds, t.Kind())
	}
}

func hasReferences(t reflect.Type) bool {
	return contains(t, reflect.String, reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer)
}
