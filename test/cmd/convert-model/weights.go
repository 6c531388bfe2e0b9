package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"belay.dev/belay/test/gguf"
)

// tensor is an entry of a safetensors file's index.
type tensor struct {
	Type    string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// names turns the name of a tensor into llama.cpp's.
var names = strings.NewReplacer(
	"model.embed_tokens", "token_embd",
	"model.norm", "output_norm",
	"model.layers", "blk",
	"input_layernorm", "attn_norm",
	"self_attn.q_proj", "attn_q",
	"self_attn.k_proj", "attn_k",
	"self_attn.v_proj", "attn_v",
	"self_attn.o_proj", "attn_output",
	"post_attention_layernorm", "ffn_norm",
	"mlp.gate_proj", "ffn_gate",
	"mlp.up_proj", "ffn_up",
	"mlp.down_proj", "ffn_down",
)

func addWeights(file *gguf.File, path string, model config) error {
	index, data, err := readSafetensors(path)
	if err != nil {
		return err
	}
	for _, source := range slices.Sorted(maps.Keys(index)) {
		t := index[source]
		if t.Type != "BF16" {
			return fmt.Errorf("%s: tensor %q holds %s, and only BF16 can be converted", path, source, t.Type)
		}
		name := names.Replace(source)
		numbers := data[t.Offsets[0]:t.Offsets[1]]
		if len(t.Shape) == 1 {
			// llama.cpp takes the weights of a normalization only as 32-bit floats.
			file.AddFloats(name, widen(numbers))
			continue
		}
		rows, columns := t.Shape[0], t.Shape[1]
		if strings.Contains(name, "attn_q") || strings.Contains(name, "attn_k") {
			numbers = interleave(numbers, rows, int(model.Width/model.Heads))
		}
		file.AddTensor(name, gguf.BFloat16, rows, columns, numbers)
	}
	return nil
}

// readSafetensors splits a file, which holds the length of its index, the index as JSON, and the data.
func readSafetensors(path string) (index map[string]tensor, data []byte, err error) {
	const lengthSize = 8
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	if len(content) < lengthSize || binary.LittleEndian.Uint64(content) > uint64(len(content)-lengthSize) {
		return nil, nil, fmt.Errorf("%s is not a safetensors file", path)
	}
	indexEnd := lengthSize + binary.LittleEndian.Uint64(content)
	if err := json.Unmarshal(content[lengthSize:indexEnd], &index); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	delete(index, "__metadata__")
	return index, content[indexEnd:], nil
}

// widen reads BF16 numbers, each of which is the upper half of a 32-bit float.
func widen(data []byte) []float32 {
	var floats []float32
	for number := range slices.Chunk(data, 2) {
		upperHalf := uint32(binary.LittleEndian.Uint16(number))
		floats = append(floats, math.Float32frombits(upperHalf<<16))
	}
	return floats
}

// interleave reorders the rows of each attention head. The position encoding rotates pairs of rows, and
// a pair is half a head apart in the source but side by side in llama.cpp: 0 1 2 3 4 5 becomes 0 3 1 4 2 5.
func interleave(data []byte, rowCount, rowsPerHead int) []byte {
	rows := slices.Collect(slices.Chunk(data, len(data)/rowCount))
	result := make([]byte, 0, len(data))
	for head := range slices.Chunk(rows, rowsPerHead) {
		for i := range rowsPerHead / 2 {
			result = append(result, head[i]...)
			result = append(result, head[i+rowsPerHead/2]...)
		}
	}
	return result
}
