package cli

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
)

// numbersSuffix follows a figure's name in that of the file of its numbers.
const numbersSuffix = ".data.csv"

// figureFlags say how a command's figures are drawn.
type figureFlags struct {
	formatNames []string
	sizeText    string
	panels      bool

	formats []plots.Format // none if the command draws nothing
	size    plots.Size
}

func (f *figureFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.formatNames, "format", []string{string(plots.PNG)}, "the figures' formats: png, svg or pdf")
	flags.StringVar(&f.sizeText, "size", "6.5in", "the figures' `width`, or width and height like 85x60mm")
	flags.BoolVar(&f.panels, "panels", false, "also draw each panel of a figure alone")
	complete(cmd, "format", func() []string { return []string{string(plots.PNG), string(plots.SVG), string(plots.PDF)} })
}

func (f *figureFlags) parse() (err error) {
	for _, name := range f.formatNames {
		format, err := chart.ParseFormat(name)
		if err != nil {
			return input.Problemf("", "unknown format %q", name).Try("use png, svg or pdf").At("--format", 0)
		}
		if !slices.Contains(f.formats, format) {
			f.formats = append(f.formats, format)
		}
	}
	if f.formats == nil {
		return nil
	}
	f.size, err = chart.ParseSize(f.sizeText)
	for _, p := range input.Problems(err) {
		p.File = "--size"
	}
	return err
}

// fileNames returns those of some figures. The names of panels are known only once they are drawn.
func (f *figureFlags) fileNames(figures []string) (names []string) {
	for _, figure := range figures {
		for _, format := range f.formats {
			names = append(names, figure+"."+string(format))
		}
		if f.formats != nil {
			names = append(names, figure+numbersSuffix)
		}
	}
	return names
}

// files returns each figure in each format, with its numbers.
func (f *figureFlags) files(figures []plots.Figure) (files []file) {
	if f.formats == nil {
		return nil
	}
	for _, figure := range figures {
		figure.Size = f.size
		drawings := []plots.Figure{figure}
		if f.panels {
			drawings = append(drawings, figure.Panels()...)
		}
		for _, d := range drawings {
			for _, format := range f.formats {
				files = append(files, file{d.Name + "." + string(format), func(w io.Writer) error { return d.Write(w, format) }})
			}
		}
		files = append(files, file{figure.Name + numbersSuffix, func(w io.Writer) error { return report.WriteNumbers(w, figure) }})
	}
	return files
}

// isStale reports whether an earlier file would pass for one of this command's figures.
func (f *figureFlags) isStale(name string) bool {
	_, err := chart.ParseFormat(filepath.Ext(name))
	return f.formats != nil && (err == nil || strings.HasSuffix(name, numbersSuffix))
}
