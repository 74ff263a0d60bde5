package frame

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// packing says how a frame's body is stored.
type packing byte

const (
	plain      packing = 0
	compressed packing = 1
)

const (
	// minCompressBytes is the size below which zstd's own headers eat what it saves.
	minCompressBytes = 128
	// maxCoders bounds the frames that a process compresses at once, as each needs a few MiB.
	maxCoders   = 4
	windowBytes = 1 << 20
)

// A process may have hundreds of links, so they share one encoder and one decoder. These are made
// on first use, start no goroutine and carry nothing from one frame to the next.
var (
	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), maxCoders)),
			zstd.WithWindowSize(windowBytes),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true)) // Columns of small numbers have few repeats.
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(min(runtime.GOMAXPROCS(0), maxCoders)),
			zstd.WithDecoderMaxMemory(MaxBytes))
	})
)

// Warm sets up the coders, which takes several milliseconds that the first frames would wait.
func Warm() {
	for range maxCoders { // They are used in turn.
		if packed, how, err := pack(make([]byte, 8*minCompressBytes)); err == nil && how == compressed {
			_, _ = Decompress(nil, packed) // A real frame will report any failure.
		}
	}
}

// pack returns the smaller form of body.
func pack(body []byte) ([]byte, packing, error) {
	if len(body) < minCompressBytes {
		return body, plain, nil
	}
	enc, err := encoder()
	if err != nil {
		return nil, 0, fmt.Errorf("starting zstd: %w", err)
	}
	if packed := enc.EncodeAll(body, make([]byte, 0, len(body)/2)); len(packed) < len(body) {
		return packed, compressed, nil
	}
	return body, plain, nil
}

// Compress returns the smaller form of data, which may be data itself.
func Compress(data []byte) (_ []byte, isCompressed bool, err error) {
	data, how, err := pack(data)
	return data, how == compressed, err
}

// Decompress undoes Compress, up to MaxBytes. It reuses buf.
func Decompress(buf, packed []byte) ([]byte, error) {
	dec, err := decoder()
	if err != nil {
		return nil, fmt.Errorf("starting zstd: %w", err)
	}
	body, err := dec.DecodeAll(packed, buf[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: decompressing it: %w", ErrMalformed, err)
	}
	return body, nil
}
