package kv

import "moesim/workload"

// Active is a router's own count of the KV that unfinished prompts take on one rank. What they share counts once.
type Active struct{ store *Store }

// NewActive returns one with no prompts.
func NewActive() Active { return Active{unlimited()} }

// With returns the tokens that there would be with one more request.
func (a Active) With(r *workload.Request) int {
	return a.store.used + r.Input - a.store.Find(r.Prefix, r.Input).Paid
}

// Add counts a request, until its claim is removed.
func (a Active) Add(r *workload.Request) (c Claim) {
	a.store.Admit(&c, r.Prefix, r.Input, r.Input)
	return c
}

// Remove takes a request out of the count.
func (a Active) Remove(r *workload.Request, c Claim) {
	a.store.Release(c, r.Input, 0)
	a.store.evictTo(0)
}
