package browsertest

import (
	"context"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "keep screenshots and PDFs in this `folder`")

var (
	moesim  string          // the path of the program
	browser context.Context // nil without Chromium
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	chromium := findChromium()
	if chromium == "" {
		m.Run()
		return nil
	}
	folder, err := os.MkdirTemp("", "moesim-browsertest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	moesim = filepath.Join(folder, "moesim")
	build := exec.Command("go", "build", "-C", "..", "-o", moesim, "./cmd/moesim")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // Chromium has no sandbox for root
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	defer release()
	var quit context.CancelFunc
	browser, quit = chromedp.NewContext(allocator)
	defer quit()
	if err := chromedp.Do(browser); err != nil {
		return err
	}
	m.Run()
	return nil
}

func findChromium() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
