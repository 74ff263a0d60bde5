package rowtype

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// padded gives a byte to elements that would take none, so that no count is beyond checking. It
// returns their least size.
func padded(elem *coder, least int) (*coder, int) {
	if least > 0 {
		return elem, least
	}
	return &coder{func(w *writer, _ unsafe.Pointer) { w.uint(0) }, func(r *reader, _ unsafe.Pointer) { r.below(1) }}, 1
}

func isPlainByte(t reflect.Type) bool { return t.Kind() == reflect.Uint8 && !isOpaque(t) }

func arrayCoder(t reflect.Type, elem *coder) coder {
	n, size := t.Len(), t.Elem().Size()
	if isPlainByte(t.Elem()) {
		return coder{
			func(w *writer, p unsafe.Pointer) { w.data = append(w.data, unsafe.Slice((*byte)(p), n)...) },
			func(r *reader, p unsafe.Pointer) { copy(unsafe.Slice((*byte)(p), n), r.take(uint64(n))) },
		}
	}
	return coder{func(w *writer, p unsafe.Pointer) {
		for i := range n {
			elem.write(w, slots{p, size, n}.at(i))
		}
	}, func(r *reader, p unsafe.Pointer) {
		for i := range n {
			elem.read(r, slots{p, size, n}.at(i))
		}
	}}
}

func sliceCoder(t reflect.Type, elem *coder) coder {
	if isPlainByte(t.Elem()) {
		return coder{func(w *writer, p unsafe.Pointer) {
			b := *(*[]byte)(p)
			w.count(len(b), b == nil)
			w.data = append(w.data, b...)
		}, func(r *reader, p unsafe.Pointer) {
			if n := r.count(1); n >= 0 {
				*(*[]byte)(p) = append([]byte{}, r.take(uint64(n))...)
			}
		}}
	}
	size := t.Elem().Size()
	elem, least := padded(elem, leastBytes(t.Elem()))
	return coder{func(w *writer, p unsafe.Pointer) {
		header := *(*[]struct{})(p) // All slices have the same header.
		w.count(len(header), header == nil)
		all := slots{unsafe.Pointer(unsafe.SliceData(header)), size, len(header)}
		for i := 0; i < all.count && w.err == nil; i++ {
			w.nested(elem, all.at(i))
		}
	}, func(r *reader, p unsafe.Pointer) {
		n := r.count(least)
		if n < 0 {
			return
		}
		all := slots{reflect.MakeSlice(t, n, n).UnsafePointer(), size, n}
		*(*[]struct{})(p) = unsafe.Slice((*struct{})(all.first), n)
		for i := 0; i < n && r.err == nil; i++ {
			r.nested(elem, all.at(i))
		}
	}}
}

// pointerCoder writes a pointer as a slice that is nil or has one element.
func pointerCoder(t reflect.Type, elem *coder) coder {
	elem, least := padded(elem, leastBytes(t.Elem()))
	return coder{func(w *writer, p unsafe.Pointer) {
		target := *(*unsafe.Pointer)(p)
		if w.count(1, target == nil); target != nil {
			w.nested(elem, target)
		}
	}, func(r *reader, p unsafe.Pointer) {
		switch r.count(least) {
		case -1:
		case 1:
			target := reflect.New(t.Elem()).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			r.nested(elem, target)
		default:
			r.fail(errCorrupt)
		}
	}}
}

// mapCoder writes the entries in the order of their bytes.
func mapCoder(t reflect.Type, key, elem *coder, path string) coder {
	key, least := padded(key, leastBytes(t.Key()))
	least += leastBytes(t.Elem())
	// Keys that hold NaN have the same bytes, and yet stay apart.
	distinct := !contains(t.Key(), reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128)
	type entry struct{ start, middle, end int }
	return coder{func(w *writer, p unsafe.Pointer) {
		m := reflect.NewAt(t, p).Elem()
		if w.count(m.Len(), m.IsNil()); m.Len() == 0 {
			return
		}
		k, v := reflect.New(t.Key()), reflect.New(t.Elem())
		base, entries := len(w.data), make([]entry, 0, m.Len())
		for it := m.MapRange(); it.Next(); {
			k.Elem().SetIterKey(it)
			v.Elem().SetIterValue(it)
			start := len(w.data) - base
			w.nested(key, k.UnsafePointer())
			middle := len(w.data) - base
			if w.nested(elem, v.UnsafePointer()); w.err != nil {
				return
			}
			entries = append(entries, entry{start, middle, len(w.data) - base})
		}
		if len(entries) == 1 {
			return
		}
		unsorted := slices.Clone(w.data[base:])
		slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(unsorted[a.start:a.end], unsorted[b.start:b.end]) })
		w.data = w.data[:base]
		var last []byte
		for _, e := range entries {
			if distinct && bytes.Equal(last, unsorted[e.start:e.middle]) {
				w.fail(fmt.Errorf("two keys of %s differ only in what is not stored: use simpler keys, and times in UTC", path))
			}
			w.data, last = append(w.data, unsorted[e.start:e.end]...), unsorted[e.start:e.middle]
		}
	}, func(r *reader, p unsafe.Pointer) {
		n := r.count(least)
		if n < 0 {
			return
		}
		m, k, v := reflect.MakeMapWithSize(t, n), reflect.New(t.Key()), reflect.New(t.Elem())
		reflect.NewAt(t, p).Elem().Set(m)
		for range n {
			r.nested(key, k.UnsafePointer())
			if r.nested(elem, v.UnsafePointer()); r.err != nil {
				return
			}
			m.SetMapIndex(k.Elem(), v.Elem())
			k.Elem().SetZero()
			v.Elem().SetZero()
		}
		if m.Len() != n {
			r.fail(errCorrupt)
		}
	}}
}
