package status

import (
	"bytes"
	"embed"
	"encoding/json"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/ui"
)

//go:embed web
var web embed.FS

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; " +
	"img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// site parses the template at the first visit, since most sidecars never get one.
type site struct {
	page func() *template.Template
	// drawing lets one page be drawn at a time, so that many readers cost no more than one core.
	drawing sync.Mutex
}

func newSite() *site {
	return &site{page: sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page.html").Funcs(templateFuncs()).ParseFS(web, "web/*.html"))
	})}
}

// ServeHTTP serves the page at /, its files under /assets/, and /api/v1/status.
func (b *Board) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body []byte
	var contentType string
	var err error
	switch r.URL.Path {
	case "/":
		contentType = "text/html; charset=utf-8"
		body, err = b.page(r)
	case "/api/v1/status":
		contentType = "application/json"
		body, err = json.Marshal(b.Snapshot())
	case "/assets/page.css":
		contentType = "text/css; charset=utf-8"
		body, err = web.ReadFile("web/page.css")
		body = append([]byte(ui.Style), body...)
	case "/assets/page.js", "/assets/morph.js", "/assets/readout.js":
		contentType = "text/javascript; charset=utf-8"
		body, err = web.ReadFile("web/" + path.Base(r.URL.Path))
	case "/assets/icon.svg":
		contentType = "image/svg+xml"
		body, err = web.ReadFile("web/icon.svg")
	default:
		http.Error(w, "Not found. This is tokenpace's web port; inference requests go to the address of --listen.", http.StatusNotFound)
		return
	}
	header := w.Header()
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "Only GET and HEAD are allowed.", http.StatusMethodNotAllowed)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		header.Set("Content-Type", contentType)
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		_, _ = w.Write(body)
	}
}

func (b *Board) page(r *http.Request) ([]byte, error) {
	s := b.site
	s.drawing.Lock()
	defer s.drawing.Unlock()
	if err := r.Context().Err(); err != nil {
		return nil, err // the reader left while others' pages were drawn
	}
	query := r.URL.Query()
	kept, _ := url.ParseQuery(query.Get("keep"))
	var page bytes.Buffer
	w := wish{chosen: keyIn(query), kept: keyIn(kept), zone: zoneIn(query), open: query["open"], filter: query.Get("filter")}
	err := s.page().Execute(&page, b.view(w))
	return page.Bytes(), err
}

func keyIn(query url.Values) *key {
	if !query.Has("model") {
		return nil
	}
	return &key{labels.Clean(query.Get("instance")), labels.Clean(query.Get("model"))}
}

// zoneIn gives the reader's zone: by its name where that is known here, which holds across a change of the clocks, or else by its offset.
func zoneIn(query url.Values) *time.Location {
	if name := query.Get("tz"); name != "" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone
		}
	}
	const minutesInDay = 24 * 60
	if east, err := strconv.Atoi(query.Get("utc_offset")); err == nil && east > -minutesInDay && east < minutesInDay && east != 0 {
		return time.FixedZone("", east*60)
	}
	return time.UTC
}
