// Package modelfile knows the files of a model's folder by their names: weights in any framework's format, and the
// configuration and tokenizer that go with them. It chooses what to copy. What to load is for internal/format.
package modelfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Companions are the usual names of the files that transformers, peft and diffusers read beside the weights.
var Companions = []string{
	"config.json", "generation_config.json", "adapter_config.json", "quantize_config.json", "quantization_config.json", "hf_quant_config.json",
	"params.json", "preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json",
	"vocab.json", "vocab.txt", "merges.txt", "normalizer.json", "tekken.json", "tokenizer.model", "spiece.model", "spm.model",
	"sentencepiece.bpe.model", "sentencepiece.model", "tiktoken.model", "source.spm", "target.spm", "bpe.codes",
}

// IsCompanion reports whether a file beside the weights is part of the configuration or the tokenizer. A model with code of
// its own has Python files too.
func IsCompanion(base string) bool {
	if strings.HasPrefix(base, ".") {
		return false
	}
	return slices.Contains(Companions, base) || slices.Contains([]string{".py", ".tiktoken", ".jinja"}, path.Ext(base)) || strings.HasPrefix(base, "tokenizer.model.")
}

// A Format is a kind of weights. Of a model that comes in several, the lowest is preferred.
type Format int

// The formats.
const (
	NotWeights Format = iota
	Safetensors
	Pickle // PyTorch's
	GGUF
	Export // for TensorFlow, Flax, ONNX and other runtimes
)

// Weights is what a file's name says of it.
type Weights struct {
	Format Format
	// Set is the name without the shard's number and the extension. The shards and the index of one model share it.
	Set   string
	Index bool
}

var (
	namePattern  = regexp.MustCompile(`^(.+?)\.((?i:safetensors|gguf|bin|pth?|ckpt|h5|msgpack|onnx(?:[._]data(?:_\d+)?)?|tflite|ot|keras|pb|nemo|mlmodel|llamafile))(\.index(\.[^./]+)?\.json)?$`)
	quantization = regexp.MustCompile(`q\d|f16|f32`) // a model that was quantized with an importance matrix may say so too
	shardPattern = regexp.MustCompile(`-(\d{5,6})-of-(\d{5,6})\b`)
)

// Parse takes a path with slashes.
func Parse(name string) Weights {
	dir, base := path.Split(name)
	m := namePattern.FindStringSubmatch(base)
	if m == nil {
		return Weights{}
	}
	w := Weights{Format: Export, Set: dir + shardPattern.ReplaceAllString(m[1], "") + m[4], Index: m[3] != ""}
	switch ext := strings.ToLower(m[2]); {
	case ext == "safetensors":
		w.Format = Safetensors
	case ext == "gguf":
		w.Format = GGUF
	case slices.Contains([]string{"bin", "pt", "pth", "ckpt"}, ext) && !strings.HasPrefix(base, "openvino"):
		w.Format = Pickle
	}
	return w
}

// SameSet reports whether two files are shards, the index or the single file of one model.
func (w Weights) SameSet(other Weights) bool {
	return w.Format != NotWeights && w.Format == other.Format && w.Set == other.Set
}

// IsAccessory reports whether a GGUF file goes with a model and is none itself: a vision projector, or an importance matrix.
func (w Weights) IsAccessory() bool {
	base := strings.ToLower(path.Base(w.Set))
	return w.Format == GGUF && (strings.Contains(base, "mmproj") || strings.Contains(base, "imatrix") && !quantization.MatchString(base))
}

// Parts returns the files that name is incomplete without: those that an index lists, or all the shards of a numbered set.
// read is called for an index.
func Parts(name string, read func(name string) ([]byte, error)) ([]string, error) {
	dir, base := path.Split(name)
	if Parse(name).Index {
		text, err := read(name)
		if err != nil {
			return nil, err
		}
		return listedBy(name, text)
	}
	at := shardPattern.FindStringSubmatchIndex(base)
	if at == nil || Parse(name).Format == NotWeights {
		return nil, nil
	}
	count, _ := strconv.Atoi(base[at[4]:at[5]])
	var parts []string
	for i := 1; i <= count; i++ {
		parts = append(parts, fmt.Sprintf("%s%s%0*d%s", dir, base[:at[2]], at[3]-at[2], i, base[at[3]:]))
	}
	return parts, nil
}

func listedBy(name string, text []byte) ([]string, error) {
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	err := json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &index)
	if err == nil && len(index.WeightMap) == 0 {
		err = errors.New("it has no weight_map")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is no index of shards: %w", name, err)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for i, shard := range shards {
		shards[i] = path.Join(path.Dir(name), shard)
	}
	return shards, nil
}
