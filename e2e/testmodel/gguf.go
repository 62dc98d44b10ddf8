package testmodel

import (
	"encoding/binary"
	"math"
)

// Type codes of the GGUF format, version 3.
const (
	valueUint32  = 4
	valueInt32   = 5
	valueFloat32 = 6
	valueString  = 8
	valueArray   = 9

	elementFloat32 = 0
	elementFloat16 = 1
)

const (
	ggufVersion = 3
	alignment   = 32 // bytes; the default of general.alignment
)

var order = binary.LittleEndian

// gguf collects the three sections of a file.
type gguf struct {
	keys, tensors             uint64
	metadata, directory, data []byte
}

func appendString(b []byte, s string) []byte {
	return append(order.AppendUint64(b, uint64(len(s))), s...)
}

func appendFloat(b []byte, f float32) []byte { return order.AppendUint32(b, math.Float32bits(f)) }

func aligned(b []byte) []byte { return append(b, make([]byte, -len(b)&(alignment-1))...) }

func (g *gguf) set(key string, kind uint32, value []byte) {
	g.keys++
	g.metadata = append(order.AppendUint32(appendString(g.metadata, key), kind), value...)
}

func (g *gguf) setString(key, value string) { g.set(key, valueString, appendString(nil, value)) }

func (g *gguf) setUint(key string, value int) {
	g.set(key, valueUint32, order.AppendUint32(nil, uint32(value)))
}

func (g *gguf) setArray(key string, kind uint32, count int, items []byte) {
	head := order.AppendUint64(order.AppendUint32(nil, kind), uint64(count))
	g.set(key, valueArray, append(head, items...))
}

// addTensor takes the shape with the fastest-moving dimension first.
func (g *gguf) addTensor(name string, element uint32, data []byte, shape ...int) {
	g.tensors++
	entry := order.AppendUint32(appendString(g.directory, name+".weight"), uint32(len(shape)))
	for _, extent := range shape {
		entry = order.AppendUint64(entry, uint64(extent))
	}
	g.directory = order.AppendUint64(order.AppendUint32(entry, element), uint64(len(g.data)))
	g.data = aligned(append(g.data, data...))
}

func (g *gguf) bytes() []byte {
	file := order.AppendUint32([]byte("GGUF"), ggufVersion)
	file = order.AppendUint64(order.AppendUint64(file, g.tensors), g.keys)
	file = append(append(file, g.metadata...), g.directory...)
	return append(aligned(file), g.data...)
}
