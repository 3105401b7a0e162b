package chart

import (
	"fmt"
	"html"
	"io"
	"strings"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// svgFonts all have the metrics of the font that labels are measured in.
const svgFonts = "Liberation Sans,Arial,Helvetica,sans-serif"

// svgEdits adapt vgsvg's output to browsers. It names one font on every label,
// with no fallback; it calls PNG data JPEG; and its images would be blurred when
// scaled. Each pattern has a quote, which no escaped label can contain.
var svgEdits = strings.NewReplacer(
	"\n\t"+`style="font-family:Liberation Sans;font-variant:normal;font-weight:normal;font-style:normal;`, ` style="`,
	"\n\t"+`style="font-family:Liberation Sans;font-variant:normal;font-weight:bold;font-style:normal;`, ` style="font-weight:bold;`,
	`xlink:href="data:image/jpg`, `preserveAspectRatio="none" style="image-rendering:pixelated" xlink:href="data:image/png`,
)

func writeSVG(w io.Writer, p page, title string) error {
	element, err := svgElement(p, title, fmt.Sprintf(` width="%gpt" height="%gpt"`, p.size.X, p.size.Y))
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, `<?xml version="1.0" encoding="UTF-8"?>`+"\n"+element)
	return err
}

// svgElement draws a page, and gives it a root element with the extra attributes.
func svgElement(p page, title, attributes string) (string, error) {
	c := &svgCanvas{Canvas: vgsvg.New(p.size.X, p.size.Y), text: p.text}
	p.draw(c)
	var document strings.Builder
	if _, err := c.WriteTo(&document); err != nil {
		return "", err
	}
	_, root, _ := strings.Cut(document.String(), "<svg")
	_, body, _ := strings.Cut(root, ">")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"%s`+
		` viewBox="0 0 %g %g" role="img" aria-label="%s" font-family="%s" stroke-linejoin="round">%s`,
		attributes, p.size.X, p.size.Y, html.EscapeString(printable(title)), svgFonts, c.withLengths(svgEdits.Replace(body))), nil
}

// An svgCanvas is vgsvg's canvas, but holds each label to the width that it was laid
// out for. A viewer with none of the [svgFonts] would otherwise set it wider.
type svgCanvas struct {
	*vgsvg.Canvas
	text   *typesetter
	widths []vg.Length // of the labels so far
}

func (c *svgCanvas) FillString(face font.Face, at vg.Point, s string) {
	s = strings.TrimRight(s, " ") // as a viewer does
	c.widths = append(c.widths, c.text.width(s, face.Font))
	c.Canvas.FillString(face, at, s)
}

func (c *svgCanvas) withLengths(body string) string {
	var b strings.Builder
	for i, part := range strings.Split(body, "<text ") {
		if i > 0 {
			fmt.Fprintf(&b, `<text textLength="%.1f" lengthAdjust="spacingAndGlyphs" `, c.widths[i-1])
		}
		b.WriteString(part)
	}
	return b.String()
}
