package safetensors

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
)

// The ends of the names of a file and of an index.
const (
	FileSuffix  = ".safetensors"
	IndexSuffix = FileSuffix + ".index.json"
)

// libraryStems are the names that transformers, diffusers and peft look for.
var libraryStems = []string{"model", "diffusion_pytorch_model", "adapter_model"}

// StandardNames returns the file and the index of a model, as transformers and diffusers name them.
func StandardNames(stem, variant string) []string {
	if variant == "" {
		return []string{stem + FileSuffix, stem + IndexSuffix}
	}
	return []string{stem + "." + variant + FileSuffix, stem + FileSuffix + ".index." + variant + ".json"}
}

func (safetensors) UsualNames(variant string) (first, others []string) {
	for _, stem := range libraryStems[1:] {
		others = append(others, StandardNames(stem, variant)...)
	}
	// A checkpoint's manifest then says how many shards there are.
	return StandardNames(libraryStems[0], variant), append(others, ManifestName)
}

var (
	// Libraries have put the variant in each of these places.
	indexPattern = regexp.MustCompile(`^(.+)\.safetensors(\.[^.]+)?\.index(\.[^.]+)?\.json$`)
	filePattern  = regexp.MustCompile(`(?i)^(.+)\.(safetensors|sft)$`)
	shardPattern = regexp.MustCompile(`^(.+?)(?:\.safetensors)?[-_.](\d{1,9})-of-(\d{1,9})(?:\.penstock-[0-9a-f]+|(\.[^.]+))?$`)
)

// A fileName is what the name of a file says about it.
type fileName struct {
	model         string // the stem, and a dot and the variant if there is one
	role          format.Role
	number, count int // of a shard
}

func parseName(base string) (n fileName, ok bool) {
	if isShard(base) || base == ManifestName {
		return fileName{model: "shard", role: format.RolePiece}, true
	}
	if found := indexPattern.FindStringSubmatch(base); found != nil {
		n.model = found[1] + found[2] + found[3]
		if n.model != found[1] {
			n.role = format.RoleVariantIndex
		}
		return n, true
	}
	found := filePattern.FindStringSubmatch(base)
	if found == nil {
		return n, false
	}
	n.model, n.role = found[1], format.RoleFile
	if found[2] != "safetensors" {
		n.role = format.RoleRenamed
	}
	if shard := shardPattern.FindStringSubmatch(n.model); shard != nil {
		number, _ := strconv.Atoi(shard[2]) // the pattern has checked both
		count, _ := strconv.Atoi(shard[3])
		if number <= count {
			n = fileName{shard[1] + shard[4], max(n.role, format.RoleShard), number, count}
		}
	}
	return n, true
}

func (safetensors) Member(base string) (format.Member, bool) {
	n, ok := parseName(base)
	m := format.Member{Model: n.model, Role: n.role, Preference: format.OtherFile, Separators: "."}
	stem := withoutVariant(n.model)
	if stem != n.model {
		m.VariantOf = stem
	}
	switch ofLibrary := slices.Contains(libraryStems, stem); {
	case n.role == format.RoleRenamed:
		m.Preference = format.Accessory
	case n.role == format.RoleIndex && ofLibrary:
		m.Preference = format.LibraryIndex
	case n.role == format.RoleIndex:
		m.Preference = format.OtherIndex
	case ofLibrary:
		m.Preference = format.LibraryFile
	}
	if n.count > 1 {
		m.Needs = n.model + IndexSuffix
	}
	return m, ok
}

// withoutVariant takes ".fp16" off "model.fp16". The end of "llama-3.1" is a version, and stays.
func withoutVariant(model string) string {
	dot := strings.LastIndexByte(model, '.')
	if dot < 0 || dot == len(model)-1 {
		return model
	}
	if first := model[dot+1]; first >= '0' && first <= '9' && !slices.Contains(libraryStems, model[:dot]) {
		return model
	}
	return model[:dot]
}

// unindexedShard returns the first of a whole set of shards that lies beside an index, and that no index accounts for.
// listed is the index's own shards, sorted.
func unindexedShard(in storage.FS, index string, listed []string) (first string) {
	type set struct {
		model string
		count int
	}
	dir, own := in.Split(index)
	entries, _ := in.ReadDir(in.Join(dir, ".")) // this only improves a message
	otherIndex, numbers := map[string]bool{}, map[set]map[int]bool{}
	for _, e := range entries {
		if n, ok := parseName(e.Name()); ok && n.role <= format.RoleVariantIndex && e.Name() != own {
			otherIndex[n.model] = true
		}
	}
	for _, e := range slices.Backward(entries) {
		n, _ := parseName(e.Name())
		if _, isListed := slices.BinarySearch(listed, e.Name()); n.count == 0 || isListed || otherIndex[n.model] || e.Name()[0] == '.' {
			continue
		}
		key := set{n.model, n.count}
		if numbers[key] == nil {
			numbers[key] = map[int]bool{}
		}
		if numbers[key][n.number] = true; len(numbers[key]) >= n.count {
			first = e.Name()
		}
	}
	return first
}
