package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

// byteSize is a flag such as 512, 64KiB or 4MB.
type byteSize int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *byteSize) UnmarshalText(text []byte) error {
	size, ok := parseSize(text)
	if !ok || size > 1<<30 {
		return fmt.Errorf("want a size from 1 byte to 1GiB, such as 64KiB or 4MiB, not %q", text)
	}
	*b = byteSize(size)
	return nil
}

// memorySize is a limit on the whole process.
type memorySize int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *memorySize) UnmarshalText(text []byte) error {
	size, ok := parseSize(text)
	if !ok || size < budget.MinLimit || size > 1<<40 {
		return fmt.Errorf("want a size from %dMiB to 1024GiB, such as 200MiB, not %q", budget.MinLimit>>20, text)
	}
	*m = memorySize(size)
	return nil
}

func parseSize(text []byte) (bytes float64, ok bool) {
	number := strings.TrimRight(string(text), "KMGkmgiIBb ")
	unit := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	}[strings.ToLower(strings.TrimSpace(string(text[len(number):])))]
	count, err := strconv.ParseFloat(number, 64)
	return count * unit, err == nil && count*unit >= 1
}
