package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/disk"
)

const recordVersion = 1

// record is what a node keeps about its cluster, from when it has first heard from a leader.
type record struct {
	Version int               `json:"version"`
	Store   string            `json:"store"`            // A random name, which the founder chose. A joiner has yet to learn it.
	Moving  bool              `json:"moving,omitempty"` // This node is the founder, and has yet to bring its data.
	Members map[string]member `json:"members"`          // The other nodes that have been in the cluster, by name.
}

type member struct {
	Address string `json:"address"`
	Listed  bool   `json:"listed"` // It has been among this node's peers.
}

func (c Config) recordPath() string { return filepath.Join(c.path(clusterFolder), "members.json") }

func (c Config) recorded() bool {
	_, err := os.Stat(c.recordPath())
	return !errors.Is(err, fs.ErrNotExist)
}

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

// unfinished returns the record of a move to a cluster that was cut short, if enough of that
// cluster's members are among peers to go on with it, and those members.
//
// It would not be safe to begin again without them. One that came back later would bring a Raft
// log of its own, which might win an election.
func (c Config) unfinished(peers map[string]string) (r record, members map[string]string, ok bool) {
	r, err := readRecord(c)
	members = maps.Clone(peers)
	maps.DeleteFunc(members, func(name, _ string) bool { return r.Members[name].Address == "" })
	return r, members, err == nil && r.Moving && len(members) > 0 && isMajority(1+len(members), 1+len(r.Members))
}

func (r record) write(c Config) error {
	r.Version = recordVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return disk.WriteFile(c.recordPath(), data, 0o600)
}
