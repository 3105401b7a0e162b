package serve

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets a page load only this server's script and style sheets.
// Figures carry style attributes, and their heat maps are data: images.
const contentPolicy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; " +
	"img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// guard refuses the requests that another site could make through the user's browser.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch {
		case !isLocal(r.Host):
			http.Error(w, "moesim serve answers only at localhost or 127.0.0.1", http.StatusForbidden)
		case isForeign(r):
			http.Error(w, "moesim serve answers only its own page", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLocal defeats DNS rebinding, in which another site's name comes to mean this
// machine. Any port will do, so that the page works through an SSH tunnel.
func isLocal(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, strings.ToLower(name))
}

// isForeign reports whether another origin made the request. Browsers send no
// Origin with images and links, but mark them in Sec-Fetch-Site. A link may lead
// to the form, which simulates nothing itself.
func isForeign(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return true
	}
	followsLink := r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Mode") == "navigate"
	return !followsLink && !slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
}
