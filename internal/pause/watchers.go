package pause

import "sync"

// Watchers is the functions to call when something has changed. Its zero value is ready.
type Watchers struct {
	mu    sync.Mutex
	calls map[*func()]bool
}

// Add has Wake call wake, which must not block, until stop is called.
func (w *Watchers) Add(wake func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls == nil {
		w.calls = map[*func()]bool{}
	}
	w.calls[&wake] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.calls, &wake)
	}
}

// Wake calls each function.
func (w *Watchers) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wake := range w.calls {
		(*wake)()
	}
}
