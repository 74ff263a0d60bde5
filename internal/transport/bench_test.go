package transport

import (
	"fmt"
	"testing"
	"time"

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

// BenchmarkReplicated fills an inbox of three copies, whose leader, reader and link are on three
// nodes. Each operation is 256 frames.
func BenchmarkReplicated(b *testing.B) {
	r := newRig(b, fastLink)
	r.spread()
	for _, size := range []int{200, partBytes} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			const frames = 256
			frame := filled(1, size)
			b.SetBytes(frames * int64(size))
			for position := r.rebase(); b.Loop(); {
				for range frames {
					position = r.append(position, frame)
				}
				for range frames {
					r.inbox.Release(r.expect(frame))
				}
			}
		})
	}
}

// BenchmarkResume reports how long after a link's return a frame arrives.
func BenchmarkResume(b *testing.B) {
	for _, outage := range []time.Duration{100 * time.Millisecond, 8 * time.Second} {
		for _, fault := range []string{"cut", "silent"} {
			b.Run(fmt.Sprint(fault, "/", outage), func(b *testing.B) {
				r := newRig(b, "latency: 50ms, bandwidth: 2Mbit").start()
				begin, end := r.network.Mute, r.network.Unmute
				if fault == "cut" {
					begin, end = func() { r.network.Cut("lyon") }, func() { r.network.Heal("lyon") }
				}
				var longest time.Duration
				for position := r.send(0, "first"); b.Loop(); {
					r.read("first")
					begin()
					position = r.append(position, []byte("held up"))
					time.Sleep(outage)
					end()
					returned := time.Now()
					r.read("held up")
					longest = max(longest, time.Since(returned))
					position = r.send(position, "first")
				}
				b.ReportMetric(longest.Seconds(), "s/resume")
			})
		}
	}
}
