package main

import "fmt"

// An architecture lists a model's BF16 tensors, in the order of its state dict.
type architecture func(add func(name string, shape ...int64))

var architectures = map[string]architecture{
	"dense": llama3(32),
	"short": llama3(4),
	"moe":   qwen3,
	"small": equalTensors(10_000, 64, 128),
	"saved": equalTensors(64, 4096, 4096),
}

// llama3 is Llama-3-8B, which has 32 layers.
func llama3(layers int) architecture {
	return func(add func(string, ...int64)) {
		decoder(add, layers, 128256, 4096, 1024, func(layer string) { feedForward(add, layer+"mlp.", 4096, 14336) })
	}
}

// qwen3 is six layers of Qwen3-30B-A3B.
func qwen3(add func(string, ...int64)) {
	decoder(add, 6, 151936, 2048, 512, func(layer string) {
		add(layer+"self_attn.q_norm", 128)
		add(layer+"self_attn.k_norm", 128)
		add(layer+"mlp.gate", 128, 2048)
		for expert := range 128 {
			feedForward(add, fmt.Sprintf("%smlp.experts.%d.", layer, expert), 2048, 768)
		}
	})
}

func decoder(add func(string, ...int64), layers int, vocabulary, hidden, keys int64, restOfLayer func(prefix string)) {
	const queries = 32 * 128
	add("model.embed_tokens", vocabulary, hidden)
	for i := range layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"self_attn.q_proj", queries, hidden)
		add(layer+"self_attn.k_proj", keys, hidden)
		add(layer+"self_attn.v_proj", keys, hidden)
		add(layer+"self_attn.o_proj", hidden, queries)
		restOfLayer(layer)
		add(layer+"input_layernorm", hidden)
		add(layer+"post_attention_layernorm", hidden)
	}
	add("model.norm", hidden)
	add("lm_head", vocabulary, hidden)
}

func feedForward(add func(string, ...int64), prefix string, hidden, inner int64) {
	add(prefix+"gate_proj", inner, hidden)
	add(prefix+"up_proj", inner, hidden)
	add(prefix+"down_proj", hidden, inner)
}

func equalTensors(count int, shape ...int64) architecture {
	return func(add func(string, ...int64)) {
		for i := range count {
			add(fmt.Sprint("layers.", i), shape...)
		}
	}
}
