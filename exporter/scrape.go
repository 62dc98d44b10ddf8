package exporter

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net/http"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"google.golang.org/protobuf/proto"
)

const scrapeBuffer = 32 << 10

// Handler serves the store to Prometheus. It never compresses: a gzip writer
// would cost more memory than hundreds of streams.
func (s *Store) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		format := expfmt.NegotiateAccept(r.Header, expfmt.NewFormat(expfmt.TypeProtoDelim), openMetrics("1.0.0"), openMetrics("0.0.1"), expfmt.NewFormat(expfmt.TypeTextPlain))
		w.Header().Set("Content-Type", string(format))
		p := &page{out: bufio.NewWriterSize(w, scrapeBuffer), format: format.FormatType()}
		// An error is a scraper that has left.
		_ = p.write(s)
	})
}

func openMetrics(version string) expfmt.Format {
	format, _ := expfmt.NewOpenMetricsFormat(version)
	return format
}

// page joins the batches of each family into one.
type page struct {
	out    *bufio.Writer
	format expfmt.FormatType
	name   string // of the family in hand
	text   bytes.Buffer
	// message is that family so far, since its length goes first. Encoded messages that are joined merge.
	message []byte
}

func (p *page) write(s *Store) error {
	// What can be read of the process is worth having without the rest.
	own, _ := s.process.Gather()
	for _, whole := range own {
		if err := p.add(nil, whole); err != nil {
			return err
		}
	}
	if err := s.walk(p.add); err != nil {
		return err
	}
	if p.endFamily(); p.format == expfmt.TypeOpenMetrics {
		_, _ = expfmt.FinalizeOpenMetrics(p.out)
	}
	return p.out.Flush()
}

func (p *page) add(_ *family, batch *dto.MetricFamily) (err error) {
	first := batch.GetName() != p.name
	if p.name = batch.GetName(); first {
		p.endFamily()
	}
	p.text.Reset()
	switch p.format {
	case expfmt.TypeProtoDelim:
		if !first {
			batch = &dto.MetricFamily{Metric: batch.Metric}
		}
		p.message, err = proto.MarshalOptions{}.MarshalAppend(p.message, batch)
		return err
	case expfmt.TypeOpenMetrics:
		_, err = expfmt.MetricFamilyToOpenMetrics(&p.text, batch)
	default:
		_, err = expfmt.MetricFamilyToText(&p.text, batch)
	}
	if err != nil {
		return err
	}
	lines := p.text.Bytes()
	for !first && bytes.HasPrefix(lines, []byte("#")) {
		_, lines, _ = bytes.Cut(lines, []byte("\n"))
	}
	_, err = p.out.Write(lines)
	return err
}

// endFamily leaves an error to the next write, which the buffer gives it to.
func (p *page) endFamily() {
	if len(p.message) > 0 {
		_, _ = p.out.Write(binary.AppendUvarint(nil, uint64(len(p.message))))
		_, _ = p.out.Write(p.message)
		p.message = p.message[:0]
	}
}
