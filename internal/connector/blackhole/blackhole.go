// Package blackhole is the sink that discards its rows, for measuring everything before it.
package blackhole

import (
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
)

// Connector returns the 'blackhole' connector. It has no options.
func Connector() connector.Connector {
	return connector.Connector{
		Name:    "blackhole",
		NewSink: func(connector.Table, batch.Schema) connector.Sink { return sink{} },
	}
}

type sink struct{}

func (sink) Open([]byte) error           { return nil }
func (sink) Write(*batch.Batch) error    { return nil }
func (sink) Flush() error                { return nil }
func (sink) Checkpoint() ([]byte, error) { return []byte{}, nil }
func (sink) Sync() error                 { return nil }
func (sink) Close() error                { return nil }
