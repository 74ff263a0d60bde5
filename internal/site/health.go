package site

import (
	"encoding/hex"
	"time"
)

const (
	probeEvery = 2 * time.Second
	// slowWrite is how long a write may take before the store counts as not taking it.
	slowWrite = time.Second
)

// Unhealthy returns for how long this node has been unable to write to the store, or 0 if it can.
func (s *Site) Unhealthy() time.Duration {
	if !s.Clustered() {
		return 0
	}
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	return s.cluster.unhealthy()
}

// unhealthy needs k.mu.
func (k *cluster) unhealthy() time.Duration {
	if k.writing.IsZero() || time.Since(k.writing) < slowWrite {
		return 0
	}
	return time.Since(k.writing)
}

func (k *cluster) setWriting(since time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writing = since
}

func (s *Site) probe() {
	k, key := s.cluster, "probe."+hex.EncodeToString([]byte(s.config.Node))
	for sleep(s.ctx, probeEvery) {
		k.setWriting(time.Now())
		for {
			if _, err := k.bucket.Set(s.ctx, key, nil); err == nil || !sleep(s.ctx, retryPause) {
				break
			}
		}
		k.setWriting(time.Time{})
	}
}
