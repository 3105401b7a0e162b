package step

import "sync"

// Passes keeps the samples of one pool as one layout has costed them, for runs
// that differ only in their load. The zero value is ready, and is safe for concurrent use.
type Passes struct{ known sync.Map }

type passKey struct {
	sampleKey
	mode mode
}

// get returns a pass for the caller to number, making it if need be. Its slices are shared.
func (p *Passes) get(key passKey, build func() *pass) *pass {
	known, ok := p.known.Load(key)
	if !ok {
		known, _ = p.known.LoadOrStore(key, build())
	}
	return new(*known.(*pass))
}
