// Package scan finds the bytes that give lines of text their structure, many bytes at a time, so
// that a decoder steps from one to the next and never looks at what lies between (Langdale and
// Lemire, "Parsing gigabytes of JSON per second", 2019).
package scan

import (
	"bytes"
	"encoding/binary"
)

const (
	// Size bounds the text in a window. With its stops and a decoder's spans it fits a core's
	// first cache. It is a power of two, so that a mask stands in for a bounds check.
	Size = 8 << 10
	// block is the most that is read or written at once, and so the padding that a window needs.
	block = 64
)

// Window is a padded copy of some whole lines, with a list of its stops: each control character,
// which includes line endings, and each of two bytes that the format chooses.
type Window struct {
	ahead []byte // What follows the text, from Load to Index. It comes first, for the garbage collector.
	text  [Size + block]byte
	stops [Size + block]uint16
	// Len is the length of the text, whose last byte is a line feed and the last stop.
	Len int
	// Stops counts the stops. Some may lie in the padding, which is zeros.
	Stops int
	// ASCII is set if no byte of the text is above 0x7f.
	ASCII bool
}

// Load fills the window with the lines at the front of data that fit, which may be none. It ends
// the last line of data if that is not ended.
func (w *Window) Load(data []byte) {
	if len(data) >= Size {
		w.Len = copy(w.text[:], data[:bytes.LastIndexByte(data[:Size], '\n')+1])
	} else if w.Len = copy(w.text[:], data); w.Len > 0 && data[w.Len-1] != '\n' {
		w.text[w.Len] = '\n'
		w.Len++
	}
	clear(w.text[w.Len:][:block])
	w.ahead = data[min(w.Len, len(data)):]
}

// Index lists the stops of the text that was loaded. a and b are ASCII.
func (w *Window) Index(a, b byte) {
	w.Stops, w.ASCII = index(&w.stops, w.text[:(w.Len+block-1)&^(block-1)], w.ahead, a, b)
	w.ahead = nil
}

// Stop returns the offset of stop i.
func (w *Window) Stop(i int) int { return int(w.stops[i&(Size-1)]) }

// Byte returns the byte at an offset in the text.
func (w *Window) Byte(at int) byte { return w.text[at&(Size-1)] }

// Word returns the eight bytes from an offset in the text, the first in the lowest bits.
func (w *Window) Word(at int) uint64 {
	at &= Size - 1
	return binary.LittleEndian.Uint64(w.text[at : at+8])
}

// Chunk returns the 32 bytes from an offset in the text.
func (w *Window) Chunk(at int) *[32]byte {
	at &= Size - 1
	return (*[32]byte)(w.text[at : at+32])
}

// Text returns a part of the text. It is valid until the next Load.
func (w *Window) Text(start, end int) []byte { return w.text[start:end] }

// Arrays returns the padded text and the stops, for vector code to read.
func (w *Window) Arrays() (text *[Size + block]byte, stops *[Size + block]uint16) {
	return &w.text, &w.stops
}
