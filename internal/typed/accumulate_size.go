package typed

import (
	"reflect"
	"time"
)

const (
	// sampledElements is how many of a slice's or map's elements speak for all of them.
	sampledElements = 8
	// maxMeasuredDepth is deeper than any value that can be stored.
	maxMeasuredDepth = 10_000
	// A map has a header, and eight slots at least, of which about two in three are in use.
	mapHeaderBytes = 48
	minMapSlots    = 8
)

// footprint estimates the bytes on the heap that v refers to. It leaves out v's own.
func footprint(v reflect.Value) int {
	var w weigher
	return w.behind(v, 0)
}

// weigher counts what pointers share once, and so ends at a cycle.
type weigher struct{ seen map[uintptr]bool }

func (w *weigher) behind(v reflect.Value, depth int) (bytes int) {
	if depth++; depth > maxMeasuredDepth {
		return 0
	}
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return 0
		}
		for i := range v.NumField() {
			bytes += w.behind(v.Field(i), depth)
		}
	case reflect.Pointer:
		if !v.IsNil() && w.first(v) {
			return int(v.Type().Elem().Size()) + w.behind(v.Elem(), depth)
		}
	case reflect.Array:
		return w.elements(v, depth)
	case reflect.Slice:
		if bytes = v.Cap() * int(v.Type().Elem().Size()); depth <= shallow || w.first(v) {
			bytes += w.elements(v, depth)
		}
	case reflect.Map:
		if !v.IsNil() && (depth <= shallow || w.first(v)) {
			return w.entries(v, depth)
		}
	default:
	}
	return bytes
}

// shallow is the depth to which slices and maps are taken to be in no cycle, which saves a set.
const shallow = 6

func (w *weigher) first(v reflect.Value) bool {
	if w.seen[v.Pointer()] {
		return false
	}
	if w.seen == nil {
		w.seen = map[uintptr]bool{}
	}
	w.seen[v.Pointer()] = true
	return true
}

// flat reports whether values of a kind plainly refer to nothing.
func flat(k reflect.Kind) bool { return k <= reflect.Complex128 }

func (w *weigher) elements(v reflect.Value, depth int) (bytes int) {
	n := v.Len()
	if n == 0 || flat(v.Type().Elem().Kind()) {
		return 0
	}
	samples := min(n, sampledElements)
	for i := range samples {
		bytes += w.behind(v.Index(n/samples*i), depth)
	}
	return scaled(bytes, n, samples)
}

func (w *weigher) entries(v reflect.Value, depth int) int {
	t, n := v.Type(), v.Len()
	table := mapHeaderBytes + max(n+n/2, minMapSlots)*int(t.Key().Size()+t.Elem().Size()+1)
	bytes, samples := 0, 0
	for entry := v.MapRange(); samples < sampledElements && entry.Next(); samples++ {
		if !flat(t.Key().Kind()) {
			bytes += w.behind(entry.Key(), depth)
		}
		if !flat(t.Elem().Kind()) {
			bytes += w.behind(entry.Value(), depth)
		}
	}
	return table + scaled(bytes, n, max(samples, 1))
}

func scaled(bytes, n, samples int) int { return int(int64(bytes) * int64(n) / int64(samples)) }
