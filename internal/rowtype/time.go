package rowtype

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// The zones of a stored time. The first two come back equal by ==, as the keys of a map must.
const (
	zoneUTC = iota
	zoneLocal
	zoneFixed // An offset and an abbreviation.
	zoneNamed // Those, and then the name of the location.
	zones
)

func writeTime(w *writer, p unsafe.Pointer) {
	t := *(*time.Time)(p)
	w.int(t.Unix())
	w.uint(uint64(t.Nanosecond()))
	switch t.Location() {
	case time.UTC:
		w.uint(zoneUTC)
		return
	case time.Local:
		w.uint(zoneLocal)
		return
	}
	// A fixed zone may have the name of a location that has rules, such as CET.
	start, end := t.ZoneBounds()
	fixed := start.IsZero() && end.IsZero()
	if fixed {
		w.uint(zoneFixed)
	} else {
		w.uint(zoneNamed)
	}
	abbreviation, offset := t.Zone()
	w.int(int64(offset))
	if w.text(abbreviation); !fixed {
		w.text(t.Location().String())
	}
}

func readTime(r *reader, p unsafe.Pointer) {
	t := time.Unix(r.int(), int64(r.below(1e9)))
	switch zone := r.below(zones); zone {
	case zoneUTC:
		t = t.UTC()
	case zoneFixed, zoneNamed:
		offset, abbreviation := int(r.int()), r.text()
		var location *time.Location
		if zone == zoneNamed {
			location = locationOf(r.text())
		}
		if location == nil || offsetOf(t.In(location)) != offset {
			location = time.FixedZone(string(abbreviation), offset)
		}
		t = t.In(location)
	}
	*(*time.Time)(p) = t
}

func offsetOf(t time.Time) int {
	_, offset := t.Zone()
	return offset
}

// The zone database has about 600 names, of up to 32 bytes.
const (
	maxLocations     = 2048
	maxLocationBytes = 128
)

// locations caches each name that has been looked up, with nil if it has no location.
var (
	locations     sync.Map
	locationCount atomic.Int64
)

func locationOf(name []byte) *time.Location {
	if len(name) > maxLocationBytes {
		return nil
	}
	if known, ok := locations.Load(string(name)); ok {
		return known.(*time.Location)
	}
	location, _ := time.LoadLocation(string(name)) // The caller has the offset to fall back on.
	if locationCount.Add(1) <= maxLocations {
		locations.Store(string(name), location)
	}
	return location
}
