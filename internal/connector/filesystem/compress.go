package filesystem

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxZstdWindow bounds the memory that a file can make its decoder take. The zstd command has
	// the same limit by default.
	maxZstdWindow = 128 << 20
	// compressedReadBytes is the size of each read from a compressed file.
	compressedReadBytes = 32 << 10
)

type compression uint8

const (
	plain compression = iota
	gzipped
	zstandard
)

// compressionOf returns the compression that a path's extension names, and the path without it.
func compressionOf(path string) (compression, string) {
	extension := filepath.Ext(path)
	switch strings.ToLower(extension) {
	case ".gz", ".gzip":
		return gzipped, strings.TrimSuffix(path, extension)
	case ".zst", ".zstd":
		return zstandard, strings.TrimSuffix(path, extension)
	default:
		return plain, path
	}
}

// sniff tells a stream's compression from its first bytes. It waits for another byte only while
// those it has could begin a magic number, so a short first line on a pipe is not held up.
func sniff(r *bufio.Reader) compression {
	begins := func(magic string) bool {
		for n := 1; n <= len(magic); n++ {
			if head, _ := r.Peek(n); string(head) != magic[:n] {
				return false
			}
		}
		return true
	}
	switch {
	case begins("\x1f\x8b"):
		return gzipped
	case begins("\x28\xb5\x2f\xfd"), begins("\x50\x2a\x4d\x18"): // pzstd starts with a skippable frame.
		return zstandard
	default:
		return plain
	}
}

// decompress returns the text that raw holds. The reader starts no goroutine and needs no closing.
func decompress(raw io.Reader) (io.Reader, compression, error) {
	// Reads larger than this buffer pass it by, so plain text is not copied.
	peeker := bufio.NewReaderSize(raw, 16)
	if _, err := peeker.Peek(1); err != nil {
		return nil, plain, err
	}
	kind := sniff(peeker)
	if kind == plain {
		return peeker, kind, nil
	}
	buffered := bufio.NewReaderSize(peeker, compressedReadBytes)
	if kind == gzipped {
		return &gzipMembers{raw: buffered}, kind, nil
	}
	decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxWindow(maxZstdWindow))
	return decoder, kind, err
}

// gzipMembers reads one gzip member after another. The library can do so itself, but then holds
// back the end of a member until the next one begins, which stalls a pipe.
type gzipMembers struct {
	raw    *bufio.Reader
	member gzip.Reader
	inside bool
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	if !g.inside {
		if err := g.member.Reset(g.raw); err != nil {
			return 0, err
		}
		g.member.Multistream(false)
		g.inside = true
	}
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		g.inside, err = false, nil
	}
	return n, err
}

// explainDamage says what a decoder's error means for the user.
func explainDamage(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the compressed data is cut short (%w); copy the file again, or wait until it is complete", err)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the zstd window is over the limit of %d MiB (%w); pipe the file through zstd -d --long=31", maxZstdWindow>>20, err)
	default:
		return fmt.Errorf("the compressed data is damaged (%w); replace the file with a sound copy", err)
	}
}

// compressor writes gzip members or zstd frames. Close ends one, and Reset begins the next.
type compressor interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// newCompressor returns nil for plain text.
func newCompressor(kind compression) (compressor, error) {
	switch kind {
	case gzipped:
		return gzip.NewWriter(nil), nil
	case zstandard:
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	default:
		return nil, nil
	}
}
