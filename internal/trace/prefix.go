package trace

import (
	"fmt"
	"slices"

	"moesim/units"
)

// The tokens for which one id stands, in a trace that does not say.
const (
	mooncakeBlockTokens = 512
	vllmBlockTokens     = 16 // as in Bailian's and Frontier's traces
)

// prefixColumns say what a request's prompt shares with others. Each is -1 if it is missing or has no use.
type prefixColumns struct {
	hashIDs, blockSize int
	group, length      int // as BLIS has them
	usualBlockTokens   int
}

func findPrefixColumns(header []string) prefixColumns {
	c := prefixColumns{
		hashIDs: find(header, "hashids"), blockSize: -1, usualBlockTokens: mooncakeBlockTokens,
		group: find(header, "prefixgroup"), length: find(header, "prefixlength"),
	}
	if col := find(header, "blockhashids"); col >= 0 {
		c.hashIDs, c.usualBlockTokens = col, vllmBlockTokens
	}
	if isBailian(header) {
		c.usualBlockTokens = vllmBlockTokens
	}
	if c.hashIDs >= 0 {
		c.blockSize = find(header, "blocksize")
	}
	if c.group < 0 || c.length < 0 {
		c.group, c.length = -1, -1
	}
	return c
}

// readPrefix fills in e's hashes.
func (d *decoder) readPrefix(e *entry) error {
	if d.rows.Text(d.prefix.group) != "" {
		return d.readGroup(e)
	}
	if d.rows.Text(d.prefix.hashIDs) != "" {
		return d.readHashIDs(e)
	}
	return nil
}

// readGroup reads a prefix that a group shares, and that the input length leaves out.
func (d *decoder) readGroup(e *entry) error {
	length, err := d.tokens(d.prefix.length)
	if err != nil {
		return err
	}
	if e.input+length > MaxTokens {
		return d.rows.BadCell(d.prefix.length, fmt.Sprintf("takes the input over the limit of %d tokens", MaxTokens))
	}
	e.input, e.blockTokens = e.input+length, vllmBlockTokens
	chain := uint64(vllmBlockTokens)
	for range length / vllmBlockTokens {
		chain = Chain(chain, d.rows.Text(d.prefix.group))
		e.hashes = append(e.hashes, chain)
	}
	return nil
}

// readHashIDs reads an id for each block. Where the size of a block is assumed,
// the ids must cover the prompt, which checks the assumption.
func (d *decoder) readHashIDs(e *entry) (err error) {
	e.blockTokens = int32(d.prefix.usualBlockTokens)
	stated := d.rows.Text(d.prefix.blockSize) != ""
	if stated {
		e.blockTokens, err = d.tokens(d.prefix.blockSize)
		if err != nil {
			return err
		}
		if e.blockTokens == 0 {
			return d.rows.BadCell(d.prefix.blockSize, "is no size for a block").
				Try("give the tokens for which one id stands")
		}
	}
	tokens, size := int(e.input), int(e.blockTokens)
	hashes, ids := chainIDs(d.rows.Text(d.prefix.hashIDs), size, units.CeilDiv(tokens, size))
	if ids > len(hashes) || !stated && ids > 0 && ids < tokens/size {
		return d.rows.BadCell(d.prefix.hashIDs, fmt.Sprintf("has %d ids for %d input tokens", ids, tokens)).
			Try("give one id for each %d tokens, or say in block_size how many one stands for", size)
	}
	e.hashes = slices.Clip(hashes)
	return nil
}
