// Package gguf writes models in version 3 of llama.cpp's file format.
package gguf

import (
	"encoding/binary"
	"slices"
)

// The format's codes for the types of fields.
const (
	fieldUint32  uint32 = 4
	fieldInt32   uint32 = 5
	fieldFloat32 uint32 = 6
	fieldString  uint32 = 8
	fieldArray   uint32 = 9
)

// Number is the format's code for the type of a tensor's numbers.
type Number uint32

// The types of numbers.
const (
	Float32  Number = 0
	BFloat16 Number = 30
)

// The kinds of tokens, for the field tokenizer.ggml.token_type.
const (
	NormalToken  int32 = 1
	UnknownToken int32 = 2
	ControlToken int32 = 3
	ByteToken    int32 = 6
)

// alignment is the number of bytes to which the start of each tensor is rounded up.
const alignment = 32

// File is a model that is being put together. The zero value is an empty one.
type File struct {
	fieldCount, tensorCount   uint64
	fields, tensorIndex, data []byte
}

// SetString adds a field that holds a text.
func (f *File) SetString(name, value string) {
	f.startField(name, fieldString)
	f.fields = appendString(f.fields, value)
}

// SetUint adds a field that holds a whole number.
func (f *File) SetUint(name string, value uint32) {
	f.startField(name, fieldUint32)
	f.fields = appendNumbers(f.fields, value)
}

// SetFloat adds a field that holds a fraction.
func (f *File) SetFloat(name string, value float32) {
	f.startField(name, fieldFloat32)
	f.fields = appendNumbers(f.fields, value)
}

// SetStrings adds a field that holds a list of texts.
func (f *File) SetStrings(name string, values []string) {
	f.startList(name, fieldString, len(values))
	for _, value := range values {
		f.fields = appendString(f.fields, value)
	}
}

// SetInts adds a field that holds a list of whole numbers.
func (f *File) SetInts(name string, values []int32) {
	f.startList(name, fieldInt32, len(values))
	f.fields = appendNumbers(f.fields, values...)
}

func (f *File) startField(name string, fieldType uint32) {
	f.fieldCount++
	f.fields = appendString(f.fields, name)
	f.fields = appendNumbers(f.fields, fieldType)
}

func (f *File) startList(name string, itemType uint32, length int) {
	f.startField(name, fieldArray)
	f.fields = appendNumbers(f.fields, itemType)
	f.fields = appendNumbers(f.fields, uint64(length))
}

// AddTensor adds a matrix. data holds its little-endian numbers, row after row.
func (f *File) AddTensor(name string, number Number, rows, columns int, data []byte) {
	const dimensions = 2
	f.tensorCount++
	f.tensorIndex = appendString(f.tensorIndex, name)
	f.tensorIndex = appendNumbers[uint32](f.tensorIndex, dimensions)
	f.tensorIndex = appendNumbers(f.tensorIndex, uint64(columns), uint64(rows))
	f.tensorIndex = appendNumbers(f.tensorIndex, uint32(number))
	f.tensorIndex = appendNumbers(f.tensorIndex, uint64(len(f.data)))
	f.data = padded(append(f.data, data...))
}

// AddFloats adds a matrix of 32-bit floats.
func (f *File) AddFloats(name string, rows ...[]float32) {
	f.AddTensor(name, Float32, len(rows), len(rows[0]), appendNumbers(nil, slices.Concat(rows...)...))
}

// Bytes returns the whole file.
func (f *File) Bytes() []byte {
	const version = 3
	header := appendNumbers[uint32]([]byte("GGUF"), version)
	header = appendNumbers(header, f.tensorCount, f.fieldCount)
	header = slices.Concat(header, f.fields, f.tensorIndex)
	return slices.Concat(padded(header), f.data)
}

func padded(data []byte) []byte {
	missing := (alignment - len(data)%alignment) % alignment
	return append(data, make([]byte, missing)...)
}

func appendString(to []byte, text string) []byte {
	return append(appendNumbers(to, uint64(len(text))), text...)
}

func appendNumbers[T int32 | uint32 | uint64 | float32](to []byte, numbers ...T) []byte {
	to, _ = binary.Append(to, binary.LittleEndian, numbers) // It fails only for types of no fixed size.
	return to
}
