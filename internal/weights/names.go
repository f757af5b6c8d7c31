package weights

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A role is what a file is to its model. Where a folder has several models, the lowest role wins.
type role int

const (
	roleIndex        role = iota // x.safetensors.index.json
	roleVariantIndex             // x.safetensors.index.fp16.json
	roleFile                     // x.safetensors or x.gguf
	roleShard                    // x-00001-of-00002.safetensors
	roleRenamed                  // x.sft, or a suffix in capitals
)

// A member is a file that belongs to a model, going by its name.
type member struct {
	file   string
	format Format
	role   role
	// model is the same for all the files of one model: the stem, and a dot and the variant if there is one.
	model         string
	number, count int // of a shard
}

var (
	// Libraries have put the variant in each of these places.
	indexPattern = regexp.MustCompile(`^(.+)\.safetensors(\.[^.]+)?\.index(\.[^.]+)?\.json$`)
	filePattern  = regexp.MustCompile(`(?i)^(.+)\.(safetensors|sft|gguf)$`)
	shardPattern = regexp.MustCompile(`^(.+?)(?:\.safetensors)?[-_.](\d{1,9})-of-(\d{1,9})(?:\.penstock-[0-9a-f]+|(\.[^.]+))?$`)
)

func parseMember(file string) (m member, ok bool) {
	if strings.HasPrefix(file, ".") { // drafts, and the ._ files of macOS
		return m, false
	}
	m = member{file: file, format: Safetensors}
	if found := indexPattern.FindStringSubmatch(file); found != nil {
		variant := found[2] + found[3]
		m.model = found[1] + variant
		if variant != "" {
			m.role = roleVariantIndex
		}
		return m, true
	}
	found := filePattern.FindStringSubmatch(file)
	if found == nil {
		return member{}, false
	}
	m.model, m.role = found[1], roleFile
	if strings.EqualFold(found[2], "gguf") {
		m.format = GGUF
	} else if found[2] != "safetensors" {
		m.role = roleRenamed
	}
	if shard := shardPattern.FindStringSubmatch(m.model); shard != nil {
		number, _ := strconv.Atoi(shard[2]) // the pattern has checked both
		count, _ := strconv.Atoi(shard[3])
		if number <= count {
			m.model, m.number, m.count, m.role = shard[1]+shard[4], number, count, max(m.role, roleShard)
		}
	}
	return m, true
}

// libraryStems are the names that transformers, diffusers and peft look for.
var libraryStems = []string{"model", "diffusion_pytorch_model", "adapter_model"}

func isLibraryStem(model string) bool { return slices.Contains(libraryStems, model) }

// splitVariant takes "model.fp16" apart. The end of "llama-3.1" is a version, and no variant.
func splitVariant(model string) (stem, variant string) {
	dot := strings.LastIndexByte(model, '.')
	if dot < 0 || dot == len(model)-1 {
		return model, ""
	}
	stem, variant = model[:dot], model[dot+1:]
	if variant[0] >= '0' && variant[0] <= '9' && !isLibraryStem(stem) {
		return model, ""
	}
	return stem, variant
}

// isVariant goes by the end of the name. In GGUF that is the quantization, as in "llama-Q4_K_M".
func (m member) isVariant(variant string) bool {
	name, variant := strings.ToLower(m.model), strings.ToLower(variant)
	return name == variant || strings.HasSuffix(name, "."+variant) || m.format == GGUF && strings.HasSuffix(name, "-"+variant)
}
