package transport

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func eachStore(b *testing.B, link string, run func(*testing.B, *rig)) {
	for _, store := range []string{"memory", "disk"} {
		b.Run(store, func(b *testing.B) {
			r := newRig(b, link)
			if r.outLimit, r.inLimit = 16<<20, 16<<20; store == "disk" {
				r.onDisk()
			}
			r.start().append(0, nil)
			r.expect(nil)
			b.ReportAllocs()
			run(b, r)
		})
	}
}

// BenchmarkLatency times one small frame from Append to Next.
func BenchmarkLatency(b *testing.B) {
	for _, latency := range []string{"0ms", "30ms"} {
		b.Run(latency, func(b *testing.B) {
			eachStore(b, "bandwidth: 50Mbit, latency: "+latency, func(b *testing.B, r *rig) {
				frame := filled(1, 200)
				for position := uint64(1); b.Loop(); {
					position = r.append(position, frame)
					r.inbox.Release(r.expect(frame))
				}
			})
		})
	}
}

// BenchmarkThroughput fills a link, of which 50 Mbit is 6.25 MB/s. Each operation is 8 MiB.
func BenchmarkThroughput(b *testing.B) {
	for name, link := range map[string]string{"50Mbit": "latency: 30ms, bandwidth: 50Mbit", "unlimited": fastLink} {
		b.Run(name, func(b *testing.B) {
			eachStore(b, link, func(b *testing.B, r *rig) {
				const frames = 32
				frame, position := filled(1, 256<<10), uint64(1)
				b.SetBytes(frames * int64(len(frame)))
				for b.Loop() {
					for range frames {
						position = r.append(position, frame)
					}
					for range frames {
						r.inbox.Release(r.expect(frame))
					}
				}
				require.Empty(b, r.outbox.Err())
			})
		})
	}
}
