package browsertest

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// audit is an expression that lists a document's faults of layout and accessibility.
//
//go:embed testdata/audit.js
var audit string

// A tab fails its test on any error, exception or breach of the content policy.
type tab struct {
	testing.TB
	ctx      context.Context
	expected string // what the console may say, besides that input was refused

	mu       sync.Mutex
	requests []string // the URLs asked for, apart from data: ones
	faults   []string
}

func newTab(t testing.TB) *tab {
	if browser == nil {
		t.Skip("there is no chromium on the PATH")
	}
	ctx, closeTab := chromedp.NewContext(browser)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	b := &tab{TB: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			t.Error("the console says:", fault)
		}
	})
	if err := chromedp.Listen(ctx, b.observe); err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.EmulateViewport(1440, 900))
	return b
}

func (b *tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, "data:") {
			b.requests = append(b.requests, e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		allowed := strings.Contains(e.Entry.Text, "status of 422") || b.expected != "" && strings.Contains(e.Entry.Text, b.expected)
		if e.Entry.Level == "error" && !allowed {
			b.faults = append(b.faults, e.Entry.Text)
		}
	}
}

func (b *tab) requested() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	get(b, chromedp.Steps(steps...))
}

func get[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// texts returns the text of each element that matches a selector.
func (b *tab) texts(selector string) []string {
	b.Helper()
	return get(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent.trim())`, selector)))
}

// wantText checks that the elements of a selector say each of some things.
func (b *tab) wantText(selector string, parts ...string) {
	b.Helper()
	text := strings.Join(b.texts(selector), "\n")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("%s lacks %q:\n%.600s", selector, part, text)
		}
	}
}

// checkLayouts audits the document on a phone, on a desktop and on A4 paper.
func (b *tab) checkLayouts(name string) {
	b.Helper()
	for _, width := range []int64{390, 1440} {
		b.do(chromedp.EmulateViewport(width, 900))
		for _, fault := range get(b, chromedp.Evaluate[[]string](audit)) {
			b.Errorf("%s at %d px: %s", name, width, fault)
		}
		if *screenshots != "" {
			b.keep(fmt.Sprintf("%s-%d.png", name, width), get(b, chromedp.FullScreenshot(100)))
		}
	}
	const textWidth = 688 // px: A4's 210 mm, less the margins
	b.emulate("print", textWidth)
	for _, fault := range get(b, chromedp.Evaluate[[]string](audit)) {
		b.Errorf("%s in print: %s", name, fault)
	}
	b.emulate("", 1440)
}

func (b *tab) emulate(media string, width int64) {
	b.Helper()
	b.do(chromedp.EmulateViewport(width, 900))
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: media}); err != nil {
		b.Fatal(err)
	}
}

func (b *tab) keep(name string, content []byte) {
	if *screenshots == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(*screenshots, name), content, 0o644); err != nil {
		b.Error(err)
	}
}
