package rowtype

import (
	"encoding"
	"encoding/json"
	"reflect"
	"unsafe"

	"github.com/headwater/headwater/internal/usercode"
)

// methods is a pair of methods with which a type writes and reads itself.
type methods struct {
	writeName, readName string
	writer, reader      reflect.Type
	write               func(v any) ([]byte, error)
	read                func(v any, data []byte) error
}

func pair[W, R any](write func(W) ([]byte, error), read func(R, []byte) error, writeName, readName string) *methods {
	return &methods{
		writeName, readName, reflect.TypeFor[W](), reflect.TypeFor[R](),
		func(v any) ([]byte, error) { return write(v.(W)) },
		func(v any, data []byte) error { return read(v.(R), data) },
	}
}

// The numbers of math/big have these in place of MarshalBinary, and their fields differ by CPU.
type (
	gobEncoder interface{ GobEncode() ([]byte, error) }
	gobDecoder interface{ GobDecode([]byte) error }
)

var (
	jsonMethods   = pair(json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON, "MarshalJSON", "UnmarshalJSON")
	textMethods   = pair(encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText, "MarshalText", "UnmarshalText")
	binaryMethods = pair(encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary, "MarshalBinary", "UnmarshalBinary")
	gobMethods    = pair(gobEncoder.GobEncode, gobDecoder.GobDecode, "GobEncode", "GobDecode")
)

func (m *methods) writes(t reflect.Type) bool { return reflect.PointerTo(t).Implements(m.writer) }
func (m *methods) reads(t reflect.Type) bool  { return reflect.PointerTo(t).Implements(m.reader) }

// on reports whether t has both methods, and they can be trusted with all of it.
func (m *methods) on(t reflect.Type) bool { return m.writes(t) && m.reads(t) && m.lender(t) == "" }

// lender names an embedded field from which t may have its methods, if they would then leave out
// other fields, or read into a nil pointer.
func (m *methods) lender(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	for f := range t.Fields() {
		if !f.Anonymous || !f.Type.Implements(m.writer) && !m.writes(f.Type) {
			continue
		}
		if kind := f.Type.Kind(); t.NumField() > 1 || kind == reflect.Pointer || kind == reflect.Interface || m.lender(f.Type) != "" {
			return f.Name
		}
	}
	return ""
}

// marshal writes the t at p.
func (m *methods) marshal(t reflect.Type, p unsafe.Pointer) (data []byte, err error) {
	defer catch(m.writeName, &err)
	return m.write(reflect.NewAt(t, p).Interface())
}

// unmarshal reads the t at p. It gives the method a copy, as not every one resists keeping it.
func (m *methods) unmarshal(t reflect.Type, p unsafe.Pointer, data []byte) (err error) {
	defer catch(m.readName, &err)
	return m.read(reflect.NewAt(t, p).Interface(), append([]byte{}, data...))
}

// catch, when deferred, turns a panic in a user's method into an error.
func catch(method string, err *error) {
	if value := recover(); value != nil {
		*err = usercode.Caught(method, value)
	}
}
