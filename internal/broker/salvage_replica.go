package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// No Raft group holds this many elections, so a greater term is damage. It could overflow.
	maxPlausibleTerm = 1 << 40
	maxPlausibleSize = 1000
)

// mendReplica cuts a cluster node's copy of a stream at its first damage. The server fetches the
// rest again from its Raft log or its peers, whereas it would serve a hole as it is.
func (b *Broker) mendReplica(name string, sizes inventory) error {
	dir := b.folderOf(name)
	// With an index that leads its blocks, the server would take the missing messages for trimmed.
	if err := errors.Join(removeFiles(filepath.Join(dir, blocksDir, indexFile)), mendDescription(dir, "")); err != nil {
		return err
	}
	numbers, err := sizes.blocksOf(dir)
	if err != nil {
		return err
	}
	for i, number := range numbers {
		block, err := readBlock(dir, number, sizes[name][number])
		if err != nil {
			return err
		}
		if len(block.breaks) == 0 {
			continue
		}
		// A replica is synced only now and then, so a crash may tear any of its blocks.
		if sizes != nil || !block.isTorn() {
			b.config.Salvage(name, "this node's copy was damaged on disk, and is fetched again from the site's other nodes")
		}
		var doomed []string
		for _, later := range slices.Backward(numbers[i+1:]) {
			doomed = append(doomed, blockPath(dir, later))
		}
		if err := removeFiles(doomed...); err != nil {
			return err
		}
		return block.keep(block.breaks[0])
	}
	return nil
}

// mendRaftGroups removes the state of each group that is damaged. The server knows that a node with
// an empty log may have forgotten its promises, but would trust one whose log is merely cut.
func (b *Broker) mendRaftGroups() error {
	parent := filepath.Join(b.storeDir, server.JetStreamStoreDir, server.DEFAULT_SYSTEM_ACCOUNT, "_js_")
	names, err := foldersIn(parent)
	if err != nil {
		return err
	}
	for _, name := range names {
		dir := filepath.Join(parent, name)
		culprit, err := raftDamage(dir)
		if err != nil {
			return err
		}
		if culprit == "" {
			continue
		}
		b.config.Salvage("", fmt.Sprintf("%s was damaged, so its replication state is fetched again from the site's other nodes", culprit))
		// It goes whole or not at all.
		doomed := filepath.Join(b.storeDir, "damaged")
		if err := removeFiles(doomed); err != nil {
			return err
		}
		if err := os.Rename(dir, doomed); err != nil {
			return err
		}
		if err := removeFiles(doomed); err != nil {
			return err
		}
	}
	return nil
}

// raftDamage returns the path of a damaged file of the group in dir, or "". It cuts a torn write.
func raftDamage(dir string) (string, error) {
	checks := map[string]func([]byte) bool{"peers.idx": isPeerState, "tav.idx": isTermAndVote}
	snapshots, err := namesIn(filepath.Join(dir, "snapshots"))
	if err != nil {
		return "", err
	}
	for _, name := range snapshots {
		if filepath.Ext(name) != ".tmp" {
			checks[filepath.Join("snapshots", name)] = func(data []byte) bool {
				size := len(data) - highwayhash.Size64
				return size > 0 && bytes.Equal(data[size:], hashOf(filepath.Base(dir), data[:size]))
			}
		}
	}
	numbers, err := blockNumbers(dir)
	if err != nil {
		return "", err
	}
	logged := len(snapshots) > 0
	for i, number := range numbers {
		block, err := readBlock(dir, number, 0)
		if err == nil && block.isTorn() && i == len(numbers)-1 {
			err = mendBlocks(dir, numbers[i:])
		} else if len(block.breaks) > 0 {
			return block.path, err
		}
		if logged = logged || len(block.records) > 0; err != nil {
			return "", err
		}
	}
	for name, intact := range checks {
		// A crash while the group was being made leaves files missing, and nothing in its log.
		if data, err := readSurviving(filepath.Join(dir, name)); err != nil || (logged || len(data) > 0) && !intact(data) {
			return filepath.Join(dir, name), err
		}
	}
	return "", nil
}

// isPeerState checks: size of the group (4 bytes) | number of peers (4) | their IDs | 2 more bytes.
// A node that is joining a group may know of no peers.
func isPeerState(data []byte) bool {
	if len(data) < 8 {
		return false
	}
	size, count := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
	if size > maxPlausibleSize || count > maxPlausibleSize || len(data) != 8+int(count)*peerIDBytes+2 {
		return false
	}
	return len(bytes.Trim(data[8:len(data)-2], peerIDDigits)) == 0
}

// isTermAndVote checks: term (8 bytes) | the ID voted for, if any. A group need not have it yet.
func isTermAndVote(data []byte) bool {
	return len(data) == 0 || (len(data) == 8 || len(data) == 8+peerIDBytes) && binary.LittleEndian.Uint64(data) < maxPlausibleTerm
}
