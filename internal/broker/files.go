package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// This file knows how the server lays out a stream or a Raft log. A block is a series of records:
//
//	size (4 bytes) | number (8) | time (8) | size of subject (2) | subject | [size of header (4) | header] | data | hash (8)
const (
	blocksDir = "msgs"
	indexFile = "index.db"

	recordPrefixBytes = 22
	hasHeaderBit      = 1 << 31       // In the size.
	removedBits       = 1<<63 | 1<<62 // In the number: the record says that this message is gone on purpose.

	// These bound the search for the next intact record, which tries every offset.
	maxPlausibleNumber  = 1 << 48
	maxPlausibleSubject = 4096
	maxHashedBytes      = 1 << 30
)

// record is an intact record of a block.
type record struct {
	seq     uint64
	removed bool
	bytes   []byte // Borrowed from the block.
}

// block is what is intact in a block's file.
type block struct {
	path    string
	records []record
	// breaks has, for each damaged stretch, the index of the record that follows it.
	breaks []int
}

// isTorn reports whether the only damage is at the end, where a crash leaves it.
func (b block) isTorn() bool { return len(b.breaks) == 1 && b.breaks[0] == len(b.records) }

func joinRecords(records []record) (data []byte) {
	for _, r := range records {
		data = append(data, r.bytes...)
	}
	return data
}

func (b *Broker) streamsDir() string {
	return filepath.Join(b.storeDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

func (b *Broker) folderOf(stream string) string { return filepath.Join(b.streamsDir(), stream) }

// namesIn returns the entries of a folder, which need not exist, except those being deleted.
func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func foldersIn(dir string) ([]string, error) {
	names, err := namesIn(dir)
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && !info.IsDir()
	}), err
}

// blockNumbers returns those of the blocks of the stream or Raft log in dir, in order.
func blockNumbers(dir string) (numbers []int, err error) {
	names, err := namesIn(filepath.Join(dir, blocksDir))
	for _, name := range names {
		if digits, ok := strings.CutSuffix(name, ".blk"); ok {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func blockPath(dir string, number int) string {
	return filepath.Join(dir, blocksDir, strconv.Itoa(number)+".blk")
}

// readSurviving returns as much of a file as the disk can read, and nothing if there is no file.
func readSurviving(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.EIO) {
		return data, nil
	}
	return data, err
}

// readBlock also finds a break at the end of a file that is shorter than leastBytes.
func readBlock(dir string, number int, leastBytes int64) (block, error) {
	path := blockPath(dir, number)
	data, err := readSurviving(path)
	b := parseBlock(data, keyedHash(fmt.Sprintf("%s-%d", filepath.Base(dir), number)))
	if info, err := os.Stat(path); err == nil {
		leastBytes = max(leastBytes, info.Size())
	}
	if b.path = path; int64(len(data)) < leastBytes && !slices.Contains(b.breaks, len(b.records)) {
		b.breaks = append(b.breaks, len(b.records))
	}
	return b, err
}

func parseBlock(data []byte, h hash.Hash64) (b block) {
	for hashed := 0; len(data) > 0; {
		r, size := parseRecord(data, h)
		if r.bytes != nil {
			b.records, data = append(b.records, r), data[size:]
			continue
		}
		if len(b.breaks) == 0 || b.breaks[len(b.breaks)-1] != len(b.records) {
			b.breaks = append(b.breaks, len(b.records))
		}
		if hashed, data = hashed+size, data[1:]; hashed > maxHashedBytes {
			break
		}
	}
	return b
}

// parseRecord returns the record at the start of data, if it is intact, and how much it has hashed.
func parseRecord(data []byte, h hash.Hash64) (r record, hashed int) {
	if len(data) < recordPrefixBytes {
		return record{}, 0
	}
	le := binary.LittleEndian
	size, seq, subject := int(le.Uint32(data)&^hasHeaderBit), le.Uint64(data[4:]), int(le.Uint16(data[20:]))
	start, end := recordPrefixBytes+subject, size-highwayhash.Size64
	if size > len(data) || start > end || seq&^removedBits > maxPlausibleNumber || subject > maxPlausibleSubject {
		return record{}, 0
	}
	body := data[start:end]
	if le.Uint32(data)&hasHeaderBit != 0 {
		// The hash leaves out the size of the header.
		if len(body) < 4 || int64(le.Uint32(body)) > int64(len(body)-4) || !bytes.HasSuffix(body[4:][:le.Uint32(body)], []byte("\r\n\r\n")) {
			return record{}, size
		}
		body = body[4:]
	}
	h.Reset()
	h.Write(data[4:20])
	h.Write(data[recordPrefixBytes:start])
	h.Write(body)
	if h.Sum64() != le.Uint64(data[end:]) {
		return record{}, size
	}
	return record{seq &^ removedBits, seq&removedBits != 0, data[:size]}, size
}

func keyedHash(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // It fails only for a key of another size.
	return h
}

func hashOf(name string, data []byte) []byte {
	h := keyedHash(name)
	h.Write(data)
	return h.Sum(nil)
}

func descriptionPaths(dir string) (text, sum string) {
	return filepath.Join(dir, server.JetStreamMetaFile), filepath.Join(dir, server.JetStreamMetaFileSum)
}

func descriptionSum(dir string, text []byte) []byte {
	return hex.AppendEncode(nil, hashOf(filepath.Base(dir), text))
}

// readDescription returns the configuration of the stream in dir, or nil if it is not intact.
func readDescription(dir string) ([]byte, error) {
	textPath, sumPath := descriptionPaths(dir)
	text, err := readSurviving(textPath)
	if err != nil {
		return nil, err
	}
	sum, err := readSurviving(sumPath)
	if err != nil || !bytes.Equal(sum, descriptionSum(dir, text)) {
		return nil, err
	}
	return text, nil
}
