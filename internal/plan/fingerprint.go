package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
)

// Fingerprint changes with anything that changes the meaning of a checkpoint: the queries, the
// placement, and which site does what. Options, comments and links do not change it.
func (p *Plan) Fingerprint() uint64 {
	h := p.hashGraph()
	for _, task := range p.Tasks {
		fmt.Fprintf(h, "task at %s in %s\n", task.Site.Name, task.Site.Region)
		for _, step := range task.Steps {
			fmt.Fprintf(h, "step %d: %d of node %d for %s from", step.ID, step.Kind, step.Node.ID, step.For.Name)
			for _, in := range step.Inputs {
				fmt.Fprintf(h, " %d", in.ID)
			}
			fmt.Fprintln(h)
		}
	}
	return binary.BigEndian.Uint64(h.Sum(nil))
}

// ChannelFingerprint changes with anything that changes the meaning of a channel's frames, such as
// keys, windows and aggregates. It does not depend on the other sites.
func (p *Plan) ChannelFingerprint(c *Channel) uint64 {
	h := p.hashGraph()
	for _, receive := range c.Streams {
		send := receive.Inputs[0]
		fmt.Fprintf(h, "%d of node %d: %s\n", send.Inputs[0].Kind, send.Node.ID, send.Schema)
	}
	return binary.BigEndian.Uint64(h.Sum(nil))
}

func (p *Plan) hashGraph() hash.Hash {
	h := sha256.New()
	fmt.Fprintln(h, p.Placement, p.Graph.Settings.Zone, p.Graph)
	return h
}
