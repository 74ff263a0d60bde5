package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/disk"
)

const recordVersion = 1

// record is what a node keeps about its cluster, from when it has first heard from a leader.
type record struct {
	Version int               `json:"version"`
	Store   string            `json:"store"`   // A random name, which the founder chose. A joiner has yet to learn it.
	Members map[string]member `json:"members"` // The other nodes that have been in the cluster, by name.
}

type member struct {
	Address string `json:"address"`
	Listed  bool   `json:"listed"` // It has been among this node's peers.
}

func (c Config) recordPath() string { return filepath.Join(c.path(clusterFolder), "members.json") }

func readRecord(c Config) (record, error) {
	data, err := os.ReadFile(c.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	if err != nil {
		return record{}, err
	}
	r, err := parseRecord(data)
	if err != nil {
		return record{}, fmt.Errorf("%s: %w", c.recordPath(), err)
	}
	return r, nil
}

func parseRecord(data []byte) (r record, err error) {
	err = json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return r, errors.New("a newer Headwater wrote it: upgrade this node")
	}
	if err != nil || r.Version != recordVersion {
		return r, broker.ErrDamaged
	}
	return r, nil
}

func (r record) write(c Config) error {
	r.Version = recordVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return disk.WriteFile(c.recordPath(), data, 0o600)
}
