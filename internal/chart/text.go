package chart

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"unicode"

	xfont "golang.org/x/image/font"
	"golang.org/x/image/font/sfnt"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

// The type of a figure that is printed at its own size. Journals ask for 7 pt or more.
var (
	titleFont   = sans(10.5, xfont.WeightBold)
	headingFont = sans(8.5, xfont.WeightBold)
	labelFont   = sans(8.5, xfont.WeightNormal)
	tickFont    = sans(7.5, xfont.WeightNormal)
)

func sans(size vg.Length, weight xfont.Weight) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Weight: weight, Size: size}
}

// missingGlyphs says what becomes of characters that the font lacks.
type missingGlyphs bool

const (
	keepMissing  missingGlyphs = false // the viewer has fonts of its own
	spellMissing missingGlyphs = true
)

// maxLabelRunes is more than fit across a page.
const maxLabelRunes = 300

// A typesetter measures and draws lines of text for one rendering. It
// is a [text.Handler] that remembers its measurements, since gonum asks for
// each of them dozens of times.
type typesetter struct {
	text.Plain
	missing missingGlyphs
	glyphs  sfnt.Buffer
	widths  map[phrase]vg.Length
	extents map[font.Font]font.Extents
}

type phrase struct {
	text string
	font font.Font
}

func newTypesetter(missing missingGlyphs) *typesetter {
	return &typesetter{
		Plain: text.Plain{Fonts: font.DefaultCache}, missing: missing,
		widths: map[phrase]vg.Length{}, extents: map[font.Font]font.Extents{},
	}
}

func (t *typesetter) style(f font.Font, x text.XAlignment, y text.YAlignment) text.Style {
	return text.Style{Color: ink, Font: f, XAlign: x, YAlign: y, Handler: t}
}

func (t *typesetter) Extents(f font.Font) font.Extents {
	e, ok := t.extents[f]
	if !ok {
		e = t.Plain.Extents(f)
		t.extents[f] = e
	}
	return e
}

func (t *typesetter) Box(s string, f font.Font) (width, height, depth vg.Length) {
	e := t.Extents(f)
	return t.width(s, f), e.Ascent, e.Descent
}

// digitHeight is in ems.
const digitHeight = 0.7

// Draw aligns the height of a digit, not of the line, to the point, so that a
// centred label is level with its symbol. Any earlier lines go above the last.
func (t *typesetter) Draw(c vg.Canvas, s string, style text.Style, at vg.Point) {
	if s == "" {
		return
	}
	if style.Rotation != 0 {
		c.Push()
		defer c.Pop()
		c.Translate(at)
		c.Rotate(style.Rotation)
		at = vg.Point{}
	}
	at.Y += vg.Length(style.YAlign) * digitHeight * style.Font.Size
	c.SetColor(style.Color)
	for _, line := range slices.Backward(strings.Split(s, "\n")) {
		start := at.Add(vg.Point{X: vg.Length(style.XAlign) * t.width(line, style.Font)})
		c.FillString(t.Fonts.Lookup(style.Font, style.Font.Size), rounded(start), line)
		at.Y += t.Extents(style.Font).Height
	}
}

// width allows a full em for each character that the viewer's fonts must supply.
func (t *typesetter) width(s string, f font.Font) vg.Length {
	w, ok := t.widths[phrase{s, f}]
	if !ok {
		face := t.Fonts.Lookup(f, f.Size)
		known := strings.Map(func(r rune) rune {
			if t.lacks(face, r) {
				return '—'
			}
			return r
		}, s)
		w = face.Width(known)
		t.widths[phrase{s, f}] = w
	}
	return w
}

// lacks counts Hebrew as missing, because it would be set from left to right.
func (t *typesetter) lacks(face font.Face, r rune) bool {
	if r <= unicode.MaxASCII {
		return false
	}
	index, err := face.Face.GlyphIndex(&t.glyphs, r)
	return err != nil || index == 0 || r > math.MaxUint16 || unicode.Is(unicode.Hebrew, r)
}

// fit prepares a user's text for drawing. If it is wider than room it loses its
// middle, since names tend to differ at their ends.
func (t *typesetter) fit(s string, f font.Font, room vg.Length) string {
	runes := []rune(printable(s))
	if extra := len(runes) - maxLabelRunes; extra > 0 {
		runes = append(runes[:maxLabelRunes/2], runes[maxLabelRunes/2+extra:]...)
	}
	if whole := t.spell(runes, f); t.width(whole, f) <= room {
		return whole
	}
	without := func(cut int) string {
		head := (len(runes) - cut + 1) / 2
		return t.spell(runes[:head], f) + "…" + t.spell(runes[head+cut:], f)
	}
	return without(sort.Search(len(runes), func(cut int) bool { return t.width(without(cut), f) <= room }))
}

// wrap breaks text at spaces into at most so many lines, and fits each.
func (t *typesetter) wrap(s string, f font.Font, room vg.Length, most int) (lines []string) {
	for words := strings.Fields(printable(s)); len(words) > 0; {
		n := len(words)
		if len(lines) < most-1 {
			n = 1
			for n < len(words) && t.width(t.spell([]rune(strings.Join(words[:n+1], " ")), f), f) <= room {
				n++
			}
		}
		lines, words = append(lines, t.fit(strings.Join(words[:n], " "), f, room)), words[n:]
	}
	return lines
}

func (t *typesetter) spell(runes []rune, f font.Font) string {
	face := t.Fonts.Lookup(f, f.Size)
	var b strings.Builder
	for _, r := range runes {
		if t.missing == spellMissing && t.lacks(face, r) {
			fmt.Fprintf(&b, "[%U]", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// printable makes one line of valid UTF-8, without the characters that XML forbids.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF {
			return ' '
		}
		return r
	}, s)
}
