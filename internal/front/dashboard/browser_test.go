package dashboard

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

func openBrowser(t *testing.T) context.Context {
	testhost.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(must.Get(exec.LookPath("chromium"))),
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, expire := context.WithTimeout(t.Context(), 3*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stop(); expire() })
	return ctx
}

func prefer(scheme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		return err
	})
}

// TestInChromium saves its screenshots in the folder that MAREX_TEST_SCREENSHOTS names, if any.
func TestInChromium(t *testing.T) {
	ctx, s := openBrowser(t), start(t)
	fill(s.store)
	text := func(script string) string { return must.Get(chromedp.Run(ctx, chromedp.Evaluate[string](script))) }
	base := "http://" + must.Get(url.Parse(s.URL)).Host

	for _, view := range []struct {
		name, page, scheme, background string
		width                          int64
	}{
		{"overview-light", "/?", "light", "rgb(244, 245, 247)", 1280},
		{"overview-dark", "/?", "dark", "rgb(14, 17, 22)", 1280},
		{"overview-narrow", "/?days=90&", "light", "rgb(244, 245, 247)", 360},
		{"sessions", "/sessions?", "dark", "rgb(14, 17, 22)", 1280},
		{"sessions-narrow", "/sessions?", "light", "rgb(244, 245, 247)", 360},
		{"session", "/session?session=" + url.QueryEscape(markup) + "&", "light", "rgb(244, 245, 247)", 1280},
		{"session-narrow", "/session?session=" + url.QueryEscape(markup) + "&", "dark", "rgb(14, 17, 22)", 360},
		{"audit", "/audit?q=" + url.QueryEscape(markup) + "&", "light", "rgb(244, 245, 247)", 1280},
		{"audit-narrow", "/audit?denied=1&", "dark", "rgb(14, 17, 22)", 360},
	} {
		must.Do(chromedp.Do(ctx, prefer(view.scheme), chromedp.EmulateViewport(view.width, 800), chromedp.Navigate(base+view.page+"token="+s.token)))
		if strings.HasPrefix(view.name, "audit") {
			must.Do(chromedp.Do(ctx, chromedp.Click(chromedp.CSS("summary"))))
		}
		if got := text(`[...document.querySelectorAll("summary b")].filter(e => e.scrollWidth > e.clientWidth || e.clientHeight > 30).map(e => e.textContent).join()`); got != "" {
			t.Errorf("%s cuts the tool names %s", view.name, got)
		}
		if shown := text(`document.body.textContent`); !strings.Contains(shown, markup) || strings.ContainsAny(shown, "\u202e\x1b") {
			t.Errorf("%s does not show the markup and control characters as text", view.name)
		}
		if got := text(`[document.title.endsWith("marex"), document.querySelectorAll("#injected, script, img").length,
			performance.getEntriesByType("resource").length, document.documentElement.scrollWidth <= innerWidth].join()`); got != "true,0,0,true" {
			t.Errorf("%s: own title, injected elements, loads, fits the window: %s", view.name, got)
		}
		if got := text(`getComputedStyle(document.body).backgroundColor`); got != view.background {
			t.Errorf("%s has the background %s", view.name, got)
		}
		if dir := os.Getenv("MAREX_TEST_SCREENSHOTS"); dir != "" {
			must.Do(os.WriteFile(filepath.Join(dir, view.name+".png"), must.Get(chromedp.Run(ctx, chromedp.FullScreenshot(100))), 0o644))
		}
	}

	must.Do(chromedp.Do(ctx, chromedp.Navigate(s.URL)))
	must.Get(chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS(`td[data-label=Denials] a`))))
	if got := text(`[...document.querySelectorAll("summary .flag")].map(e => e.textContent).join() + document.querySelectorAll("summary").length`); got != "1 denied1" {
		t.Errorf("the count of denials leads to %q", got)
	}

	must.Do(chromedp.Do(ctx, chromedp.Navigate(s.URL), chromedp.SendKeys(chromedp.CSS("[name=q]"), "hard && GIT")))
	must.Get(chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS("button"))))
	if got := text(`[...document.querySelectorAll("summary .ending")].map(e => e.textContent + " ").join("")`); got != strings.Repeat("refused ", 10) {
		t.Errorf("the search found %q", got)
	}
}
