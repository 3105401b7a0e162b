package kv

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"moesim/engine"
	"moesim/internal/memory"
	"moesim/units"
	"moesim/workload"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// A duel drives a cache of three tiers and three tables with the same requests.
type duel struct {
	*testing.T
	seed   int
	rng    *rand.Rand
	cache  *Cache
	stores []*Store
	tables []*table

	running []*running
	written [Tiers]int64
	hits    ByTier
	now     time.Duration
	past    []map[uint64]int // the GPU's blocks at the end of each tick
}

type running struct {
	Chunk
	claim          Claim
	hashes         []uint64
	length, shared int // tokens with its answer, and blocks in common
}

const delayTicks = 5

func newDuel(t *testing.T, seed int, write engine.CacheWrite) *duel {
	d := &duel{T: t, seed: seed, rng: rand.New(rand.NewPCG(uint64(seed), 3))}
	space := memory.Space{BlockTokens: pick(d.rng, 1, 3, 8)}
	if d.rng.IntN(2) == 0 {
		space.Saved, space.Recurrent = func(tokens int) int { return 1 + min(tokens, 20)/10 }, d.rng.IntN(3) > 0
	}
	var levels []Level
	for tier, tokens := range []int{pick(d.rng, 90, 150), pick(d.rng, 40, 300), 600} {
		space.Blocks = tokens / space.BlockTokens
		d.stores, d.tables = append(d.stores, NewStore(space)), append(d.tables, &table{Space: space, holders: map[uint64]int{}})
		levels = append(levels, Level{Store: d.stores[tier], Tier: Tier(tier), Written: func(n int) { d.written[tier] += int64(n) }})
	}
	rules := Rules{Write: write, WritesOutputs: d.rng.IntN(2) == 0, StateInterval: pick(d.rng, 0, 16)}
	d.cache = NewCache(d.stores[GPU], rules, levels[Host:]...)
	d.cache.watch(&d.now, delayTicks)
	return d
}

func agree[T comparable](d *duel, what string, got, want T) {
	if got != want {
		d.Fatalf("seed %d, tick %d: %s is %+v, want %+v", d.seed, d.now, what, got, want)
	}
}

// upTo returns the hashes of a request's whole blocks within some tokens.
func (d *duel) upTo(r *running, tokens int) []uint64 {
	return r.hashes[:min(tokens/d.cache.BlockTokens, len(r.hashes))]
}

func (d *duel) blocks(r *running) int { return units.CeilDiv(r.length, d.cache.BlockTokens) }

func (d *duel) newRequest() *running {
	r := &running{Chunk: Chunk{Prompt: 1 + d.rng.IntN(60)}}
	for end, n := 0, d.rng.IntN(5); n > 0; n-- {
		end += pick(d.rng, 10, 20, 1+d.rng.IntN(25))
		r.Prefix = append(r.Prefix, workload.Span{ID: d.rng.Uint64N(3), End: end})
	}
	r.length, r.hashes = r.Prompt+d.rng.IntN(20), hashBlocks(r.Prefix, d.cache.BlockTokens)
	return r
}

func (d *duel) writeDown(hashes []uint64, state bool) {
	for _, t := range d.tables[Host:] {
		t.put(hashes, state)
	}
}

func (d *duel) share(r *running, tokens int) {
	if hashes := d.upTo(r, tokens); len(hashes) > r.shared {
		d.tables[GPU].share(hashes[r.shared:])
		r.shared = len(hashes)
	}
}

// admit starts a request if it fits, and checks what is found of it if exact is set.
func (d *duel) admit(r *running, exact bool) {
	c, gpu, prompt := d.cache, d.tables[GPU], d.upTo(r, r.Prompt-1)
	hit, want := c.Lookup(r.Prefix, r.Prompt), Hit{Match: gpu.find(prompt)}
	for tier, t := range d.tables {
		want.From[tier] = max(t.find(prompt).Resume-want.From.Sum(), 0)
		d.hits[tier] += hit.From[tier]
	}
	if exact {
		agree(d, "the hit", hit, want)
	}
	agree(d, "the GPU's match", hit.Match, want.Match)
	if then := len(d.past) - delayTicks; then >= 0 {
		stale := table{Space: gpu.Space, holders: d.past[then]}
		agree(d, "the router's view", c.seen(r.Prefix, r.Prompt-1), stale.find(prompt).Tokens)
	}
	if d.blocks(r) > c.Free() {
		return
	}
	r.From, r.Resumed, r.Fork = hit.From.Sum(), hit.From.Sum(), hit.Tokens
	c.Use(r.Prefix, hit)
	c.Admit(&r.claim, r.Prefix, hit.Tokens, d.blocks(r))
	d.writeDown(d.upTo(r, r.From), gpu.Recurrent)
	gpu.own += d.blocks(r)
	d.share(r, hit.Tokens)
	gpu.evict()
	d.running = append(d.running, r)
}

func (d *duel) save(hashes []uint64, through bool) {
	if len(hashes) > 0 {
		d.tables[GPU].saveState(hashes)
	}
	if through {
		d.writeDown(hashes, true)
	}
}

func (d *duel) compute(r *running) {
	c, through := d.cache, d.cache.rules.Write == engine.WriteThrough
	r.To = min(r.From+1+d.rng.IntN(40), r.Prompt)
	c.Compute(&r.claim, r.Chunk)
	d.share(r, r.To)
	if through {
		d.writeDown(d.upTo(r, r.To), false)
	}
	var saves []int
	if r.From == r.Resumed && c.Recurrent {
		saves = append(saves, r.Resumed)
	}
	for at := r.From + 1; at <= r.To; at++ {
		if step := c.rules.StateInterval; step > 0 && at%step == 0 {
			saves = append(saves, at)
		}
	}
	ends := []int{r.Fork, len(d.upTo(r, r.Prompt)) * c.BlockTokens}
	for _, at := range append(saves, slices.DeleteFunc(ends, func(at int) bool { return at <= r.From || at > r.To })...) {
		if c.Saved != nil && at/c.BlockTokens <= r.shared {
			d.save(d.upTo(r, at), through)
		}
	}
	r.From = r.To
}

func (d *duel) finish(r *running) {
	c, before := d.cache, r.shared
	c.Finish(&r.claim, r.Prefix, r.length)
	c.Release(r.claim, d.blocks(r), r.length)
	d.share(r, r.length)
	switch through := c.rules.Write == engine.WriteThrough && c.rules.WritesOutputs; {
	case r.shared > before && c.Saved != nil:
		d.save(r.hashes[:r.shared], through)
	case r.shared > before && through:
		d.writeDown(r.hashes[:r.shared], false)
	}
	d.tables[GPU].release(r.hashes[:r.shared], d.blocks(r), r.length)
	d.running = slices.DeleteFunc(d.running, func(other *running) bool { return other == r })
}

// reusable counts the blocks of a node and all below it.
func reusable(n *node) int64 {
	if n == nil {
		return 0
	}
	blocks := int64(n.blocks) + reusable(n.first) + reusable(n.state)
	for _, child := range n.others {
		blocks += reusable(child)
	}
	return blocks
}

func (d *duel) check(exact bool) {
	for tier, s := range d.stores {
		agree(d, "being within capacity", s.Filled() <= s.Blocks, true)
		agree(d, "what came and has not gone", s.Added-s.Evicted, reusable(&s.root))
		if tier > 0 {
			agree(d, "what the tier gained, against what was sent to it", s.Added, d.written[tier])
		}
		if t := d.tables[tier]; exact || tier == 0 {
			agree(d, "used, filled, added and evicted",
				[4]int64{int64(s.Used()), int64(s.Filled()), s.Added, s.Evicted}, [4]int64{int64(t.used()), int64(t.filled()), t.added, t.evicted})
		}
	}
}

// Write-back copies a span when its first block is evicted, so its lower tiers are held to conservation alone.
func TestTiersAgreeWithTablesOfBlocks(t *testing.T) {
	for _, write := range []engine.CacheWrite{engine.WriteThrough, engine.WriteSelective, engine.WriteBack} {
		var hits ByTier
		for seed := range 60 {
			d, exact := newDuel(t, seed, write), write != engine.WriteBack
			for ; d.now < 200; d.now++ {
				if len(d.running) == 0 || d.rng.IntN(3) == 0 {
					d.admit(d.newRequest(), exact)
				} else if r := pick(d.rng, d.running...); r.From < r.Prompt {
					d.compute(r)
				} else {
					d.finish(r)
				}
				d.check(exact)
				d.past = append(d.past, maps.Clone(d.tables[GPU].holders))
			}
			for tier := range hits {
				hits[tier] += d.hits[tier]
			}
		}
		if slices.Min(hits[:]) < 100 {
			t.Errorf("with write %s, the tiers served only %v tokens", write, hits)
		}
	}
}

// serve runs one request with no output through a cache.
func serve(c *Cache, p workload.Prefix) {
	tokens := p[len(p)-1].End
	hit, blocks := c.Lookup(p, tokens+1), units.CeilDiv(tokens, c.BlockTokens)
	var claim Claim
	c.Use(p, hit)
	c.Admit(&claim, p, hit.Tokens, blocks)
	c.Compute(&claim, Chunk{Prefix: p, From: hit.From.Sum(), To: tokens, Prompt: tokens})
	c.Release(claim, blocks, tokens)
}

func tiered(gpuBlocks, hostBlocks int, write engine.CacheWrite) *Cache {
	host := Level{Store: NewStore(memory.Space{Blocks: hostBlocks, BlockTokens: 16}), Tier: Host}
	return NewCache(NewStore(memory.Space{Blocks: gpuBlocks, BlockTokens: 16}), Rules{Write: write}, host)
}

// With room for two prompts on the GPU and three on the host, write-through holds three, and write-back five.
func TestOnlyWriteBackAddsTheTiersUp(t *testing.T) {
	for write, want := range map[engine.CacheWrite]int{engine.WriteThrough: 3, engine.WriteSelective: 2, engine.WriteBack: 5} {
		c, held := tiered(20, 30, write), 0
		for id := range uint64(9) {
			serve(c, workload.Prefix{{ID: id, End: 160}})
		}
		for id := range uint64(9) {
			held += c.Lookup(workload.Prefix{{ID: id, End: 160}}, 161).From.Sum() / 160
		}
		if held != want {
			t.Errorf("write %s holds %d prompts, want %d", write, held, want)
		}
	}
}

func TestAGrowingContextStaysOneSpan(t *testing.T) {
	c := tiered(1<<20, 1<<20, engine.WriteThrough)
	for turn := 1; turn <= 300; turn++ {
		serve(c, workload.Prefix{{ID: 1, End: 1000 * turn}})
	}
	if c.nodes != 1 || c.Lower[0].nodes != 1 {
		t.Errorf("300 turns left %d spans on the GPU and %d on the host", c.nodes, c.Lower[0].nodes)
	}
}

// A turn should cost the same at any length of context.
func BenchmarkTurn(b *testing.B) {
	for name, tokens := range map[string]int{"1k": 1 << 10, "1M": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			c := tiered(tokens, 8*tokens, engine.WriteThrough) // 16 and 128 sessions
			for i := 0; b.Loop(); i++ {
				serve(c, workload.Prefix{{End: 256}, {ID: uint64(1 + i%64), End: tokens}})
			}
		})
	}
}
