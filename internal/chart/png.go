package chart

import (
	"image"
	"image/png"
	"io"
	"math"

	"golang.org/x/image/draw"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
)

// dpi is sharp on a dense screen. The time to draw goes with its square, and print has PDF.
const dpi = 180

func writePNG(w io.Writer, p page) error {
	c := pixelCanvas{vgimg.NewWith(vgimg.UseWH(p.size.X, p.size.Y), vgimg.UseDPI(dpi))}
	p.draw(c)
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	return encoder.Encode(w, c.Image())
}

// A pixelCanvas is vgimg's canvas, but keeps turned text and the cells of an image sharp.
type pixelCanvas struct{ *vgimg.Canvas }

func dots(l vg.Length) int { return int(math.Round(l.Dots(dpi))) }

// Translate moves by whole pixels, so that glyphs are not resampled.
func (c pixelCanvas) Translate(p vg.Point) {
	c.Canvas.Translate(vg.Point{X: vg.Length(dots(p.X)), Y: vg.Length(dots(p.Y))}.Scale(vg.Inch / dpi))
}

// DrawImage scales img to rect, which must not be under a transform.
func (c pixelCanvas) DrawImage(rect vg.Rectangle, img image.Image) {
	bottom := c.Image().Bounds().Max.Y
	to := image.Rect(dots(rect.Min.X), bottom-dots(rect.Max.Y), dots(rect.Max.X), bottom-dots(rect.Min.Y))
	rgba := image.NewRGBA(img.Bounds()) // the scaler's fast path
	draw.Draw(rgba, rgba.Rect, img, rgba.Rect.Min, draw.Src)
	draw.NearestNeighbor.Scale(c.Image(), to, rgba, rgba.Rect, draw.Src, nil)
}
