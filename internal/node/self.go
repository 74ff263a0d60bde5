package node

import (
	"fmt"
	"sync"

	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/twin"
)

// papers is the identity file.
type papers struct {
	Key         string `json:"key"`
	Certificate string `json:"certificate,omitempty"` // Empty until the node has enrolled.
	CA          string `json:"ca,omitempty"`
	// Certified are the addresses that the certificate names.
	Certified []string `json:"certified,omitempty"`
	// Authority is the CA with its key, which only the node that founded the fleet has here.
	Authority string `json:"authority,omitempty"`

	Token     string   `json:"token,omitempty"` // The id of the join token that it has used.
	Home      string   `json:"home,omitempty"`
	Addresses []string `json:"addresses,omitempty"` // Of Home, as the token had them.

	Founder bool              `json:"founder,omitempty"` // Of its site's store.
	Peers   map[string]string `json:"peers,omitempty"`
}

func readPapers(path string) (papers, error) {
	data, err := twin.Read(path)
	if err != nil {
		return papers{}, err
	}
	p, err := fleet.Decode[papers](data)
	if err != nil {
		return papers{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return p, nil
}

func (p papers) write(path string) error { return twin.Write(path, fleet.Encode(p)) }

// self is an enrolled node's identity. It is safe for concurrent use.
type self struct {
	path       string
	credential *identity.Credential

	mu     sync.Mutex
	papers papers
}

func newSelf(path string, p papers) (*self, error) {
	credential, err := identity.NewCredential([]byte(p.Key), []byte(p.Certificate), []byte(p.CA))
	return &self{path: path, credential: credential, papers: p}, err
}

func (s *self) name() identity.Name { return s.credential.Holder().Name }

func (s *self) load() papers {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.papers
}

// update changes the papers, unless they cannot be stored.
func (s *self) update(change func(*papers)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.papers
	change(&next)
	if err := next.write(s.path); err != nil {
		return err
	}
	s.papers = next
	return nil
}

func tierOf(name identity.Name) topology.Tier {
	if name.Hub {
		return topology.Hub
	}
	return topology.Spoke
}
