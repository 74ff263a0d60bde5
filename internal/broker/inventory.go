package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/headwater/headwater/internal/disk"
)

const (
	inventoryFile    = "inventory"
	inventoryVersion = 1
)

// inventory has the size of each block of each stream. It is on disk only from a clean stop until
// the next start, and shows blocks that have gone or shrunk meanwhile.
type inventory map[string]map[int]int64

// takeInventory reads the inventory and removes it. One that is missing or damaged is empty.
func (b *Broker) takeInventory() (inventory, error) {
	path := filepath.Join(b.storeDir, inventoryFile)
	data, err := readSurviving(path)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	var sizes inventory
	if body, ok := unsealed(data); !ok || body[0] != inventoryVersion || json.Unmarshal(body[1:], &sizes) != nil {
		sizes = nil
	}
	return sizes, errors.Join(os.Remove(path), disk.SyncFolder(b.storeDir))
}

// blocksOf returns the numbers of the blocks that the stream in dir has or should have.
func (v inventory) blocksOf(dir string) ([]int, error) {
	numbers, err := blockNumbers(dir)
	numbers = slices.AppendSeq(numbers, maps.Keys(v[filepath.Base(dir)]))
	slices.Sort(numbers)
	return slices.Compact(numbers), err
}

// leaveInventory records what a stopped server holds. ends has the last message of each stream.
func (b *Broker) leaveInventory(ends map[string]uint64) error {
	sizes := inventory{}
	for name, last := range ends {
		dir, marks := b.folderOf(name), b.marksOf(name)
		numbers, err := blockNumbers(dir)
		if err := errors.Join(err, marks.reached.set(last), keepSpare(dir, marks.spare)); err != nil {
			return err
		}
		sizes[name] = map[int]int64{}
		for _, number := range numbers {
			if info, err := os.Stat(blockPath(dir, number)); err == nil {
				sizes[name][number] = info.Size()
			}
		}
	}
	body, err := json.Marshal(sizes)
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(b.storeDir, inventoryFile), sealed(append([]byte{inventoryVersion}, body...)), 0o600)
}

// keepSpare copies the description of the stream in dir, if it is intact.
func keepSpare(dir, spare string) error {
	text, err := readDescription(dir)
	if err != nil || text == nil || spare == "" {
		return err
	}
	copied := sealed(append([]byte{inventoryVersion}, text...))
	if old, err := readSurviving(spare); err != nil || bytes.Equal(old, copied) {
		return err
	}
	return os.WriteFile(spare, copied, 0o600)
}

// mendDescription replaces a damaged description by its spare. With none it removes it, and
// whoever next creates the stream finds its messages.
func mendDescription(dir, spare string) error {
	if text, err := readDescription(dir); err != nil || text != nil {
		return err
	}
	textPath, sumPath := descriptionPaths(dir)
	data, err := readSurviving(spare)
	if err != nil {
		return err
	}
	body, ok := unsealed(data)
	if !ok || body[0] != inventoryVersion {
		return removeFiles(textPath, sumPath)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return errors.Join(disk.WriteFile(textPath, body[1:], 0o600), disk.WriteFile(sumPath, descriptionSum(dir, body[1:]), 0o600))
}

// ReplicaEnds returns the last message of each stream that this node has a copy of.
func (b *Broker) ReplicaEnds() map[string]uint64 {
	ends := map[string]uint64{}
	if info, err := b.server.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true}); err == nil {
		for _, stream := range info.Streams {
			ends[stream.Name] = stream.State.LastSeq
		}
	}
	return ends
}
