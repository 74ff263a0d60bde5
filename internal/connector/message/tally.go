package message

import "github.com/headwater/headwater/internal/format"

// Tally implements connector.Tallier.
func (b *Block) Tally() (records int, known bool) {
	if len(b.faults) > 0 {
		return 0, false
	}
	var payload []byte // A copy, as Open may rewrite it, and can do so only once.
	start := 0
	for _, end := range b.ends {
		payload, start = append(payload[:0], b.data[start:end]...), end+1
		p, err := b.payloads.Open(payload)
		if err != nil {
			records++
			continue
		}
		if p.Joins {
			payload = append(payload, '\n')
		}
		n, known := format.Tally(p.Layout, payload[p.Start:])
		if !known {
			return 0, false
		}
		records += n
	}
	return records, true
}
