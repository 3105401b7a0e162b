package trace

import (
	"fmt"

	"moesim/units"
)

// prefixColumns say what a request's prompt shares with others. Each is -1 if it is missing or has no use.
type prefixColumns struct {
	hashIDs, blockSize int
	group, length      int // as BLIS has them
	// The tokens for which one id stands in traces of this kind, and in this one if that has been needed.
	usualBlockTokens, foundBlockTokens int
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

// readPrefix fills in e's spans.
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
	e.input += length
	if length > 0 {
		e.spans = []Span{{Mix(0, idNumber(d.rows.Text(d.prefix.group))), int(length)}}
	}
	return nil
}

// readHashIDs reads an id for each block. Where the size of a block is not stated, the ids
// must cover the prompt, which checks it. Where it is, they may stop short, or cover the answer too.
func (d *decoder) readHashIDs(e *entry) error {
	size, stated, err := d.blockTokens()
	if err != nil {
		return err
	}
	tokens := int(e.input)
	spans, ids := spansOf(d.rows.Text(d.prefix.hashIDs), size)
	if stated && ids > units.CeilDiv(tokens, size) && ids <= int(e.input+e.output)/size {
		tokens += int(e.output)
	}
	if ids > units.CeilDiv(tokens, size) || !stated && ids > 0 && ids < tokens/size {
		return d.rows.BadCell(d.prefix.hashIDs, fmt.Sprintf("has %d ids for %d input tokens", ids, tokens)).
			Try("give one id for each %d tokens, or say in block_size how many one stands for", size)
	}
	e.spans = UpTo(spans, tokens)
	return nil
}

// blockTokens returns the tokens for which each of the row's ids stands, and whether the row says so.
func (d *decoder) blockTokens() (size int, stated bool, err error) {
	p := &d.prefix
	if d.rows.Text(p.blockSize) == "" {
		if p.foundBlockTokens == 0 {
			p.foundBlockTokens = surveyBlockTokens(d.path, p.usualBlockTokens)
		}
		return p.foundBlockTokens, false, nil
	}
	tokens, err := d.tokens(p.blockSize)
	if err == nil && tokens == 0 {
		err = d.rows.BadCell(p.blockSize, "is no size for a block").Try("give the tokens for which one id stands")
	}
	return int(tokens), true, err
}
