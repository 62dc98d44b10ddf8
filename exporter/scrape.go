package exporter

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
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
		// An error is a scraper that has left.
		_ = s.writePage(bufio.NewWriterSize(w, scrapeBuffer), format)
	})
}

func openMetrics(version string) expfmt.Format {
	format, _ := expfmt.NewOpenMetricsFormat(version)
	return format
}

func (s *Store) writePage(out *bufio.Writer, format expfmt.Format) error {
	// What can be read of the process is worth having without the rest.
	own, _ := s.process.Gather()
	stock := expfmt.NewEncoder(out, format)
	for _, whole := range own {
		if err := stock.Encode(whole); err != nil {
			return err
		}
	}
	var err error
	if format.FormatType() == expfmt.TypeProtoDelim {
		err = s.writeMessages(out)
	} else {
		err = s.writeText(out, format.FormatType() == expfmt.TypeOpenMetrics)
	}
	return cmp.Or(err, stock.(expfmt.Closer).Close(), out.Flush())
}

func (s *Store) writeText(out io.Writer, openMetrics bool) error {
	text := textEncoder{openMetrics: openMetrics}
	return s.walk(func(f *family, batch *dto.MetricFamily) error {
		_, err := out.Write(text.encode(f, batch.GetMetric()))
		return err
	})
}

// writeMessages holds each family until it is whole, since its length goes first. Encoded messages that are joined merge.
func (s *Store) writeMessages(out io.Writer) error {
	var inHand *family
	var message []byte
	endFamily := func() (err error) {
		if len(message) > 0 {
			_, _ = out.Write(binary.AppendUvarint(nil, uint64(len(message))))
			_, err = out.Write(message)
		}
		message = message[:0]
		return err
	}
	err := s.walk(func(f *family, batch *dto.MetricFamily) (err error) {
		if f == inHand {
			batch = &dto.MetricFamily{Metric: batch.Metric}
		} else if inHand, err = f, endFamily(); err != nil {
			return err
		}
		message, err = proto.MarshalOptions{}.MarshalAppend(message, batch)
		return err
	})
	if err != nil {
		return err
	}
	return endFamily()
}
