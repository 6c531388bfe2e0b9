// Convert-model turns a SmolLM2 model, as its makers publish it, into a file for llama-server.
//
//	convert-model FOLDER OUTPUT.gguf
//
// FOLDER holds config.json, tokenizer.json and model.safetensors. The weights are not changed.
// llama.cpp has a converter for every kind of model, but that one needs PyTorch.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"belay.dev/belay/test/gguf"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: convert-model FOLDER OUTPUT.gguf")
		os.Exit(2)
	}
	if err := convert(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "convert-model:", err)
		os.Exit(1)
	}
}

// config is what is needed of config.json.
type config struct {
	ContextLength uint32  `json:"max_position_embeddings"`
	Width         uint32  `json:"hidden_size"`
	FeedForward   uint32  `json:"intermediate_size"`
	Layers        uint32  `json:"num_hidden_layers"`
	Heads         uint32  `json:"num_attention_heads"`
	KeyHeads      uint32  `json:"num_key_value_heads"`
	NormEpsilon   float32 `json:"rms_norm_eps"`
	RopeBase      float32 `json:"rope_theta"`
	StartToken    uint32  `json:"bos_token_id"`
	EndToken      uint32  `json:"eos_token_id"`
}

// tokenizer is what is needed of tokenizer.json.
type tokenizer struct {
	SpecialTokens []struct {
		ID int `json:"id"`
	} `json:"added_tokens"`
	Model struct {
		Vocabulary map[string]int `json:"vocab"`
		Merges     []string       `json:"merges"`
	} `json:"model"`
}

func convert(folder, output string) error {
	model, err := readJSON[config](filepath.Join(folder, "config.json"))
	if err != nil {
		return err
	}
	tokens, err := readJSON[tokenizer](filepath.Join(folder, "tokenizer.json"))
	if err != nil {
		return err
	}
	var file gguf.File
	addConfig(&file, model)
	addTokenizer(&file, tokens)
	if err := addWeights(&file, filepath.Join(folder, "model.safetensors"), model); err != nil {
		return err
	}
	return os.WriteFile(output, file.Bytes(), 0o644)
}

func readJSON[T config | tokenizer](path string) (T, error) {
	var value T
	content, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func addConfig(file *gguf.File, model config) {
	file.SetString("general.architecture", "llama")
	file.SetUint("llama.context_length", model.ContextLength)
	file.SetUint("llama.embedding_length", model.Width)
	file.SetUint("llama.feed_forward_length", model.FeedForward)
	file.SetUint("llama.block_count", model.Layers)
	file.SetUint("llama.attention.head_count", model.Heads)
	file.SetUint("llama.attention.head_count_kv", model.KeyHeads)
	file.SetFloat("llama.attention.layer_norm_rms_epsilon", model.NormEpsilon)
	file.SetFloat("llama.rope.freq_base", model.RopeBase)
	file.SetUint("tokenizer.ggml.bos_token_id", model.StartToken)
	file.SetUint("tokenizer.ggml.eos_token_id", model.EndToken)
}

func addTokenizer(file *gguf.File, source tokenizer) {
	tokens := make([]string, len(source.Model.Vocabulary))
	kinds := make([]int32, len(tokens))
	for token, id := range source.Model.Vocabulary {
		tokens[id] = token
		kinds[id] = gguf.NormalToken
	}
	for _, special := range source.SpecialTokens {
		kinds[special.ID] = gguf.ControlToken
	}
	// These are llama.cpp's names for byte-pair encoding, and for SmolLM's way to split a text into words.
	file.SetString("tokenizer.ggml.model", "gpt2")
	file.SetString("tokenizer.ggml.pre", "smollm")
	file.SetStrings("tokenizer.ggml.tokens", tokens)
	file.SetInts("tokenizer.ggml.token_type", kinds)
	file.SetStrings("tokenizer.ggml.merges", source.Model.Merges)
}
