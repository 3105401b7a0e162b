package kv

import (
	"time"

	"moesim/engine"
	"moesim/workload"
)

// A Tier is a kind of memory. Later ones are larger and slower.
type Tier int

// The tiers.
const (
	GPU Tier = iota
	Host
	Disk
	Tiers // how many there are
)

// ByTier has a count for each tier.
type ByTier [Tiers]int

// Sum adds them up.
func (b ByTier) Sum() int { return b[GPU] + b[Host] + b[Disk] }

// A Level is a tier below the GPU.
type Level struct {
	*Store
	Tier Tier
	// Lasting means that it outlives the engine's process.
	Lasting bool
	// Written, if set, hears of the blocks that this DP rank writes to it.
	Written func(blocks int)
}

// Rules say when a cache copies and saves.
type Rules struct {
	Write         engine.CacheWrite
	WritesOutputs bool // generated tokens go to lower tiers too
	StateInterval int  // tokens between a hybrid model's saved states; 0 for no regular ones
}

// A Cache is a DP rank's store on its GPUs, and the tiers below that.
type Cache struct {
	*Store
	Lower []Level // in order
	rules Rules
}

// NewCache joins some tiers. Lower ones may belong to other caches too.
func NewCache(gpu *Store, rules Rules, lower ...Level) *Cache {
	above := gpu
	for i := 0; i < len(lower) && rules.Write == engine.WriteBack; i++ {
		above.onEvict, above = lower[i].write, lower[i].Store
	}
	return &Cache{gpu, lower, rules}
}

func (l Level) write(p workload.Prefix, tokens int, state bool) {
	added := l.put(p, tokens, state)
	if added > 0 && l.Written != nil {
		l.Written(added)
	}
}

func (c *Cache) write(p workload.Prefix, tokens int, state bool) {
	for _, l := range c.Lower {
		l.write(p, tokens, state)
	}
}

// A Hit is what a cache has of a prompt.
type Hit struct {
	Match // on the GPU
	// From is the tokens that need not be computed, by the nearest tier that has them.
	From ByTier
}

// Lookup finds a prompt's cached tokens. The last is always computed, since its output is needed.
func (c *Cache) Lookup(p workload.Prefix, prompt int) (h Hit) {
	if len(p) == 0 {
		return h
	}
	h.Match = c.Find(p, prompt-1)
	h.From[GPU] = h.Resume
	for _, l := range c.Lower {
		h.From[l.Tier] = max(l.Find(p, prompt-1).Resume-h.From.Sum(), 0)
	}
	return h
}

// Use tells the lower tiers that a request starts from a hit.
func (c *Cache) Use(p workload.Prefix, h Hit) {
	reach := h.From[GPU]
	for _, l := range c.Lower {
		reach += h.From[l.Tier]
		switch {
		case c.rules.Write != engine.WriteBack:
			l.write(p, h.From.Sum(), c.Recurrent)
		case h.From[l.Tier] > 0: // it has them already, and only marks them as used
			l.write(p, reach, c.Recurrent)
		}
	}
}

// A Chunk is the tokens of a request that one step computes.
type Chunk struct {
	Prefix   workload.Prefix
	From, To int
	Prompt   int // the length of the whole prompt
	// Fork is where the request parted from the prefixes that the GPU had, and Resumed where it began to compute.
	Fork, Resumed int
}

// Compute makes a chunk of a prompt reusable. A hybrid model's state is saved where the prompt's
// prefix ends, at regular intervals, and where later requests may well start as this one did or would have.
func (c *Cache) Compute(claim *Claim, k Chunk) {
	c.Share(claim, k.Prefix, k.To)
	through := c.rules.Write == engine.WriteThrough
	if through {
		c.write(k.Prefix, min(k.To, k.Prompt), false)
	}
	if c.Saved == nil {
		return
	}
	save := func(at int) {
		at = at / c.BlockTokens * c.BlockTokens
		if at > 0 && at <= claim.tokens() {
			c.save(k.Prefix, at, through)
		}
	}
	if k.From == k.Resumed && c.Recurrent {
		save(k.Resumed)
	}
	if step := c.rules.StateInterval; step > 0 {
		for at := (k.From/step + 1) * step; at <= k.To; at += step {
			save(at)
		}
	}
	for _, at := range [...]int{k.Fork, c.whole(k.Prefix, k.Prompt)} {
		if k.From < at && at <= k.To {
			save(at)
		}
	}
}

func (c *Cache) save(p workload.Prefix, tokens int, through bool) {
	c.saveState(p, tokens)
	if through {
		c.write(p, tokens, true)
	}
}

// Finish makes a request's generated tokens reusable, as far as its prefix names them.
func (c *Cache) Finish(claim *Claim, p workload.Prefix, tokens int) {
	before := claim.tokens()
	c.Share(claim, p, tokens)
	through := c.rules.Write == engine.WriteThrough && c.rules.WritesOutputs
	switch after := claim.tokens(); {
	case after == before:
	case c.Saved != nil:
		c.save(p, after, through)
	case through:
		c.write(p, after, false)
	}
}

// Forget drops what nobody holds from the tiers that a restart loses.
func (c *Cache) Forget() {
	c.forget()
	for _, l := range c.Lower {
		if !l.Lasting {
			l.forget()
		}
	}
}

// Seen returns a prompt's cached tokens as a router knows them, by the nearest tier that has them.
// The router hears of each change after a delay, from its first call on.
func (c *Cache) Seen(p workload.Prefix, prompt int, now *time.Duration, delay time.Duration) (from ByTier) {
	c.watch(now, delay)
	from[GPU] = c.seen(p, prompt-1)
	for _, l := range c.Lower {
		l.watch(now, delay)
		from[l.Tier] = max(l.seen(p, prompt-1)-from.Sum(), 0)
	}
	return from
}
