package compat_test

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// gguf builds a file in version 3 of llama.cpp's model format.
type gguf struct {
	fields, tensors      uint64
	header, infos, datum []byte
}

// The format's codes for the types of fields.
const (
	ggufUint32  uint32 = 4
	ggufInt32   uint32 = 5
	ggufFloat32 uint32 = 6
	ggufString  uint32 = 8
	ggufArray   uint32 = 9
)

func encode(to []byte, values ...any) []byte {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			to = append(encode(to, uint64(len(value))), value...)
		case []string:
			for _, text := range value {
				to = encode(to, text)
			}
		default:
			to, _ = binary.Append(to, binary.LittleEndian, value)
		}
	}
	return to
}

func (g *gguf) field(name string, typeAndValue ...any) {
	g.fields++
	g.header = encode(encode(g.header, name), typeAndValue...)
}

// tensor adds rows of 32-bit floats, whose type has the code 0.
func (g *gguf) tensor(name string, rows ...[]float32) {
	g.tensors++
	g.infos = encode(g.infos, name, uint32(2), uint64(len(rows[0])), uint64(len(rows)), uint32(0), uint64(len(g.datum)))
	g.datum = encode(g.datum, slices.Concat(rows...))
}

func (g *gguf) bytes() []byte {
	const alignment = 32
	file := encode(nil, []byte("GGUF"), uint32(3), g.tensors, g.fields, g.header, g.infos)
	return slices.Concat(file, make([]byte, -len(file)&(alignment-1)), g.datum)
}

// tinyModel returns a Llama that reads one token a byte. Its layer is all zeros, so each token
// depends only on the one before: it says "OK", and then ends or, if endless, says it again.
func tinyModel(endless bool) []byte {
	const width, endOfText, firstByte = 64, 2, 3
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{2, 3, 3}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, 6)
	}
	tokens, kinds = append(tokens, "▁"), append(kinds, 1)

	var g gguf
	g.field("general.architecture", ggufString, "llama")
	for name, value := range map[string]uint32{"context_length": 8192, "embedding_length": width, "block_count": 1,
		"feed_forward_length": width, "attention.head_count": 1} {
		g.field("llama."+name, ggufUint32, value)
	}
	g.field("llama.attention.layer_norm_rms_epsilon", ggufFloat32, float32(1e-5))
	g.field("tokenizer.ggml.model", ggufString, "llama")
	g.field("tokenizer.ggml.tokens", ggufArray, ggufString, uint64(len(tokens)), tokens)
	g.field("tokenizer.ggml.token_type", ggufArray, ggufInt32, uint64(len(kinds)), kinds)

	matrix := func(rows int) [][]float32 { return slices.Collect(slices.Chunk(make([]float32, rows*width), width)) }
	// A token's embedding marks it as "O", "K" or any other, and the output weights pick what follows each.
	const other, isO, isK = 0, 1, 2
	embedding, output := matrix(len(tokens)), matrix(len(tokens))
	for token, row := range embedding {
		row[map[int]int{firstByte + 'O': isO, firstByte + 'K': isK}[token]] = 1
	}
	afterK := endOfText
	if endless {
		afterK = firstByte + 'O'
	}
	output[firstByte+'O'][other], output[firstByte+'K'][isO], output[afterK][isK] = 10, 10, 10
	g.tensor("token_embd.weight", embedding...)
	g.tensor("output.weight", output...)
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		g.tensor(name+".weight", slices.Repeat([]float32{1}, width))
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		g.tensor("blk.0."+name+".weight", matrix(width)...)
	}
	return g.bytes()
}
