package main

import (
	"fmt"
	"strconv"
	"strings"
)

// byteSize is a flag such as 512, 64KiB or 4MB.
type byteSize int64

const maxByteSize = 1 << 30

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *byteSize) UnmarshalText(text []byte) error {
	number := strings.TrimRight(string(text), "KMGkmgiIBb ")
	unit := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	}[strings.ToLower(strings.TrimSpace(string(text[len(number):])))]
	count, err := strconv.ParseFloat(number, 64)
	if size := count * unit; err == nil && size >= 1 && size <= maxByteSize {
		*b = byteSize(size)
		return nil
	}
	return fmt.Errorf("want a size from 1 byte to 1GiB, such as 64KiB or 4MiB, not %q", text)
}
