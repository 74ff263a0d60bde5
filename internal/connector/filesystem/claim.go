package filesystem

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
)

// claims lists the series that the sinks of this process are writing.
var claims struct {
	sync.Mutex
	all []*claimant
}

type claimant struct {
	path   string
	owner  uint64
	shared bool
}

// claim reserves a series until release is called. Copies of one task may share it.
func claim(s series, owner uint64, shared bool) (release func(), err error) {
	path := s.target
	if s.parts != nil {
		path = s.trailPath()
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, explainWrite(s.target, err)
	}
	c := &claimant{withoutLinks(path), owner, shared}
	claims.Lock()
	defer claims.Unlock()
	if slices.ContainsFunc(claims.all, func(o *claimant) bool { return o.path == c.path && (!shared || *o != *c) }) {
		return nil, fmt.Errorf("cannot write %s: another pipeline on this node is writing it; give each its own 'path', or stop the other", s.target)
	}
	claims.all = append(claims.all, c)
	return func() {
		claims.Lock()
		defer claims.Unlock()
		claims.all = slices.DeleteFunc(claims.all, func(o *claimant) bool { return o == c })
	}, nil
}

// withoutLinks follows the links in as much of an absolute path as exists.
func withoutLinks(path string) string {
	if found, err := filepath.EvalSymlinks(path); err == nil {
		return found
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(withoutLinks(dir), filepath.Base(path))
	}
	return path
}
