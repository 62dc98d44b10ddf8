package requestlog

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// runBytes is how much is sorted in memory before it goes to a temporary file.
	runBytes = 16 << 20
	// headerBytes is the size of a key and a length in that file.
	headerBytes = 24
)

// Key orders items by First, then Second, then their bytes.
type Key struct {
	First, Second int64
	// File is where the item came from. Equal items from different files are one item.
	File int32
}

// Sorter is a merge sort that spills to a temporary file.
type Sorter struct {
	limit int
	data  []byte
	items []item
	spill *os.File
	runs  []*io.SectionReader
	size  int64
}

type item struct {
	Key
	from, to uint32
}

// NewSorter returns an empty sorter, which must be closed.
func NewSorter() *Sorter { return &Sorter{limit: runBytes} }

// Add copies in one item.
func (s *Sorter) Add(key Key, value []byte) error {
	if len(s.items) > 0 && len(s.data)+len(value)+len(s.items)*headerBytes > s.limit {
		if err := s.flush(); err != nil {
			return fmt.Errorf("cannot sort so large a log without room for a temporary file (TMPDIR names the place): %w", err)
		}
	}
	from := len(s.data)
	s.data = append(s.data, value...)
	s.items = append(s.items, item{key, uint32(from), uint32(len(s.data))})
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.spill != nil {
		_ = s.spill.Close()
		_ = os.Remove(s.spill.Name())
	}
}

func compare(a Key, aValue []byte, b Key, bValue []byte) int {
	if a.First != b.First {
		return cmp.Compare(a.First, b.First)
	}
	return cmp.Or(cmp.Compare(a.Second, b.Second), bytes.Compare(aValue, bValue), cmp.Compare(a.File, b.File))
}

func (s *Sorter) sort() {
	slices.SortFunc(s.items, func(a, b item) int { return compare(a.Key, s.data[a.from:a.to], b.Key, s.data[b.from:b.to]) })
}

func (s *Sorter) flush() (err error) {
	if s.spill == nil {
		s.spill, err = os.CreateTemp("", "tokenpace-sort-")
		if err != nil {
			return err
		}
		// Where the system allows it, this leaves nothing behind even after a kill.
		_ = os.Remove(s.spill.Name())
	}
	s.sort()
	out := bufio.NewWriterSize(s.spill, bufferBytes)
	var header [headerBytes]byte
	for _, it := range s.items {
		binary.LittleEndian.PutUint64(header[0:], uint64(it.First))
		binary.LittleEndian.PutUint64(header[8:], uint64(it.Second))
		binary.LittleEndian.PutUint32(header[16:], uint32(it.File))
		binary.LittleEndian.PutUint32(header[20:], it.to-it.from)
		_, _ = out.Write(header[:]) // Flush reports any error
		_, _ = out.Write(s.data[it.from:it.to])
	}
	size := int64(len(s.data) + len(s.items)*headerBytes)
	s.runs = append(s.runs, io.NewSectionReader(s.spill, s.size, size))
	s.size += size
	s.data, s.items = s.data[:0], s.items[:0]
	return out.Flush()
}

// Each visits the items in order, and counts those left out as another file's copy.
func (s *Sorter) Each(visit func(key Key, value []byte) error) (duplicates int64, err error) {
	var last Key
	var lastValue []byte
	// Two requests can leave equal records, so an item counts as often as the file with the most copies holds it.
	var most, inThisFile int
	unique := func(key Key, value []byte) error {
		if key.First != last.First || key.Second != last.Second || !bytes.Equal(value, lastValue) {
			most = 0
			inThisFile = 0
			lastValue = append(lastValue[:0], value...)
		} else if key.File != last.File {
			inThisFile = 0
		}
		last = key
		inThisFile++
		if inThisFile <= most {
			duplicates++
			return nil
		}
		most = inThisFile
		return visit(key, value)
	}
	if s.spill != nil {
		err = s.merge(unique)
		return duplicates, err
	}
	s.sort()
	for _, it := range s.items {
		if err := unique(it.Key, s.data[it.from:it.to]); err != nil {
			return duplicates, err
		}
	}
	return duplicates, nil
}

func (s *Sorter) merge(visit func(Key, []byte) error) error {
	if len(s.items) > 0 {
		if err := s.flush(); err != nil {
			return err
		}
	}
	s.data, s.items = nil, nil
	var open cursors
	for _, run := range s.runs {
		c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(run, 0, run.Size()), 32<<10), left: run.Size()}
		if err := c.advance(); err != nil {
			return err
		}
		heap.Push(&open, c)
	}
	for len(open) > 0 {
		c := open[0]
		if err := visit(c.key, c.value); err != nil {
			return err
		}
		if c.left == 0 {
			heap.Pop(&open)
			continue
		}
		if err := c.advance(); err != nil {
			return err
		}
		heap.Fix(&open, 0)
	}
	return nil
}

// cursor is the next item of one sorted run.
type cursor struct {
	in     *bufio.Reader
	left   int64
	header [headerBytes]byte
	key    Key
	value  []byte
}

func (c *cursor) advance() error {
	if _, err := io.ReadFull(c.in, c.header[:]); err != nil {
		return err
	}
	order := binary.LittleEndian
	c.key = Key{int64(order.Uint64(c.header[0:])), int64(order.Uint64(c.header[8:])), int32(order.Uint32(c.header[16:]))}
	size := int(order.Uint32(c.header[20:]))
	c.value = slices.Grow(c.value[:0], size)[:size]
	c.left -= int64(headerBytes + size)
	_, err := io.ReadFull(c.in, c.value)
	return err
}

type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return compare(h[i].key, h[i].value, h[j].key, h[j].value) < 0 }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}
