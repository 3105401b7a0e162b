package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/htmlreport"
	"moesim/internal/outdir"
	"moesim/internal/report"
	"moesim/internal/trials"
	"moesim/plots"
)

// output sends a command's answer to the terminal, and its files to a folder.
type output struct {
	cmd     *cobra.Command
	json    bool
	folder  string
	figures figureFlags

	dir  *outdir.Dir // nil without --out
	kept []string    // inputs that already hold what would be written
}

// addOutputFlags adds --json and --out, and the flags of figures if the command draws.
func addOutputFlags(cmd *cobra.Command, draws bool) *output {
	o := &output{cmd: cmd}
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON in place of the summary")
	cmd.Flags().StringVar(&o.folder, "out", "", "also write files into this `folder`")
	if draws {
		o.figures.add(cmd)
	}
	return o
}

// open checks, before any work, that these files and figures can be written.
func (o *output) open(files, figures []string) (err error) {
	if err := o.figures.parse(); err != nil {
		return err
	}
	files = append(files, o.figures.fileNames(figures)...)
	if o.folder == "" && o.cmd.Flags().Changed("out") {
		return input.Problemf("", "it has no value").Try("name a folder").At("--out", 0)
	} else if o.folder == "" {
		return errors.Join(o.needsFolder("format"), o.needsFolder("size"), o.needsFolder("panels"))
	}
	reads(o.cmd, o.cmd.Flags().Args()...)
	files = slices.DeleteFunc(files, func(name string) bool { return slices.Contains(o.kept, name) })
	o.dir, err = filesOf(o.cmd).open(o.folder, files)
	return err
}

// keepIfSame lets a command read a file of its folder that it would write again
// byte for byte, by leaving the file alone. Call it before [output.open].
func (o *output) keepIfSame(name, text string) {
	path := filepath.Join(o.folder, name)
	if o.folder == "" || !filesOf(o.cmd).inputs.Has(path) {
		return
	}
	if saved, err := os.ReadFile(path); err == nil && string(saved) == text {
		o.kept = append(o.kept, name)
	}
}

// needsFolder refuses a flag that only shapes files when none are written.
func (o *output) needsFolder(flag string) error {
	if o.folder == "" && o.cmd.Flags().Changed(flag) {
		return input.Problemf("", "it has no effect without a folder to write to").Try("add --out out").At("--"+flag, 0)
	}
	return nil
}

// A document is a command's answer. It is also written as JSON.
type document interface{ Summary() string }

// print writes the warnings to standard error and the answer to standard output.
func (o *output) print(doc document, warnings []string) error {
	printNotes(o.cmd, warnings)
	if o.json {
		return report.WriteJSON(o.cmd.OutOrStdout(), doc)
	}
	_, err := io.WriteString(o.cmd.OutOrStdout(), doc.Summary())
	return err
}

func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", report.Printable(note))
	}
}

// A file is something for the output folder.
type file struct {
	name  string
	write func(io.Writer) error
}

func jsonFile(name string, doc any) file {
	return file{name, func(w io.Writer) error { return report.WriteJSON(w, doc) }}
}

func textFile(name, text string) file {
	return file{name, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}}
}

func (o *output) reportFile(r *htmlreport.Report) file {
	return file{htmlreport.FileName, func(w io.Writer) error { return r.Write(o.cmd.Context(), w) }}
}

// save writes files and figures side by side, if there is a folder. None appears until all are written.
func (o *output) save(figures []plots.Figure, files ...file) error {
	if o.dir == nil {
		return nil
	}
	defer o.dir.Close() // before any printing, which a closed pipe ends
	files = slices.DeleteFunc(files, func(f file) bool { return slices.Contains(o.kept, f.name) })
	files = append(files, o.figures.files(figures)...)
	err := trials.Each(o.cmd.Context(), len(files), func(ctx context.Context, i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return o.dir.Write(files[i].name, files[i].write)
	})
	if err != nil {
		return err
	}
	earlier, err := o.dir.Commit(o.figures.isStale)
	if err != nil {
		return err
	}
	if len(earlier) > 0 {
		printNotes(o.cmd, []string{fmt.Sprintf("%s also holds files from an earlier command, which do not describe this one: %s",
			o.dir.Path(), strings.Join(earlier, ", "))})
	}
	fmt.Fprintln(o.cmd.ErrOrStderr(), "Files are in", report.Printable(o.dir.Path()))
	return nil
}
