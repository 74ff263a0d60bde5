// Package sensors holds the example that `headwater demo` runs.
package sensors

import _ "embed" // The demo needs no files beside the binary.

// Pipeline is the text of pipeline.sql.
//
//go:embed pipeline.sql
var Pipeline string

// Topology is the text of topology.yaml.
//
//go:embed topology.yaml
var Topology string
