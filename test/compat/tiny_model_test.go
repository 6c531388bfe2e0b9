package compat_test

import (
	"fmt"
	"slices"

	"belay.dev/belay/test/gguf"
)

// tinyModel returns a Llama that reads one token a byte. Its layer is all zeros, so each token
// depends only on the one before: it says "OK", and then ends or, if endless, says it again.
func tinyModel(endless bool) []byte {
	const width, endOfText, firstByte = 64, 2, 3
	tokens := []string{"<unk>", "<s>", "</s>"}
	kinds := []int32{gguf.UnknownToken, gguf.ControlToken, gguf.ControlToken}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, gguf.ByteToken)
	}
	tokens, kinds = append(tokens, "▁"), append(kinds, gguf.NormalToken)

	var g gguf.File
	g.SetString("general.architecture", "llama")
	for name, value := range map[string]uint32{"context_length": 8192, "embedding_length": width, "block_count": 1,
		"feed_forward_length": width, "attention.head_count": 1} {
		g.SetUint("llama."+name, value)
	}
	g.SetFloat("llama.attention.layer_norm_rms_epsilon", 1e-5)
	g.SetString("tokenizer.ggml.model", "llama")
	g.SetStrings("tokenizer.ggml.tokens", tokens)
	g.SetInts("tokenizer.ggml.token_type", kinds)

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
	g.AddFloats("token_embd.weight", embedding...)
	g.AddFloats("output.weight", output...)
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		g.AddFloats(name+".weight", slices.Repeat([]float32{1}, width))
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		g.AddFloats("blk.0."+name+".weight", matrix(width)...)
	}
	return g.Bytes()
}
