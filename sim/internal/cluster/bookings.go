package cluster

import (
	"moesim/sim/internal/kv"
	"moesim/sim/internal/scheduler"
	"moesim/sim/policy"
)

// A booking is what a router has noted of a request that it sent. It keeps
// them only once its policy has asked about [policy.Work].
type booking struct {
	claim   kv.Claim
	prefill int // tokens that it expects to be computed, until the prompt is done
}

func (r *router) CachedTokens(i int) int { return r.cached(i).Sum() }

func (r *router) CachedByTier(i int) policy.Cached {
	from := r.cached(i)
	return policy.Cached{GPU: from[kv.GPU], Host: from[kv.Host], Disk: from[kv.Disk]}
}

func (r *router) cached(i int) kv.ByTier {
	req := r.routing
	return r.targets[i].scheduler.Memory().Seen(req.Prefix, req.Input, &r.role.cluster.Now, r.role.Caching.ReportDelay)
}

func (r *router) Work(i int) policy.Work {
	if r.bookings == nil {
		r.bookings = map[*scheduler.Request]booking{}
	}
	t := &r.targets[i]
	return policy.Work{PrefillTokens: t.prefill, KVTokens: t.active.With(&r.routing.Request)}
}

// book notes the request that is being routed at the target that was chosen for it.
func (r *router) book(req *scheduler.Request) {
	if r.bookings == nil {
		return
	}
	t := &r.targets[req.Target]
	b := booking{claim: t.active.Add(&req.Request)}
	if r.role.Prefills {
		b.prefill = req.Input - int(r.CachedByTier(int(req.Target)).Credit())
	}
	t.prefill += b.prefill
	r.bookings[req] = b
}

// prompted notes that a request's prompt has been computed.
func (r *router) prompted(req *scheduler.Request) {
	if b, ok := r.bookings[req]; ok {
		r.targets[req.Target].prefill -= b.prefill
		r.bookings[req] = booking{claim: b.claim}
	}
}

// unbook forgets a request that has left its target.
func (r *router) unbook(req *scheduler.Request) {
	if b, ok := r.bookings[req]; ok {
		t := &r.targets[req.Target]
		t.prefill -= b.prefill
		t.active.Remove(&req.Request, b.claim)
		delete(r.bookings, req)
	}
}
