package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// configurations describe the models to transformers, at their full size.
var configurations = map[string]string{
	"dense": `{"model_type": "llama", "dtype": "bfloat16", "vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
		"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": false}`,
	"moe": `{"model_type": "qwen3_moe", "dtype": "bfloat16", "vocab_size": 151936, "hidden_size": 2048, "moe_intermediate_size": 768,
		"num_hidden_layers": 6, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "num_experts": 128,
		"num_experts_per_tok": 8, "tie_word_embeddings": false}`,
}

// planPretrained compares penstock.transformers with transformers, in one process.
func planPretrained(name string, speedup float64) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		_, m, err := p.withModel(ctx, name, pretrained)
		if err != nil {
			return err
		}
		p.title = fmt.Sprintf("Cached %s model, %s, from_pretrained", name, m)
		return p.addFromPretrained(m, speedup)
	}
}

func (p *plan) addFromPretrained(m *model, speedup float64) error {
	add := func(who role, name string, s settings) (rate, peak *row) {
		rate = speed(who, name)
		peak = rate.beside("peak GPU memory", mebibytes)
		p.addMany(func(ctx context.Context) ([]float64, error) {
			u, err := p.ask(ctx, pretrained, job{model: m, Settings: s}, true)
			return []float64{float64(m.bytes(whole)) / 1e9 / u.Seconds, u.PeakMiB}, err
		}, rate, peak)
		return rate, peak
	}
	mine, myPeak := add(ours, "penstock.transformers.from_pretrained", settings{"penstock": 1})
	stock, stockPeak := add(peer, "transformers, from_pretrained", nil)
	p.want(
		ratioAtLeast(p.title, mine, speedup, "transformers", stock),
		goal{work: p.title, text: "the GPU memory of transformers, within 5%", row: myPeak, lowestOf: []*row{stockPeak}, holds: atMost(1.05)},
	)
	return os.WriteFile(filepath.Join(m.Dir, "config.json"), []byte(configurations[m.Name]), 0o644)
}
