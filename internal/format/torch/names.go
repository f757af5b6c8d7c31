package torch

import (
	"regexp"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/safetensors"
)

// metadataName describes a distributed checkpoint. Ranks that save without collectives write __RANK.metadata instead.
const metadataName = ".metadata"

var (
	distributedPattern = regexp.MustCompile(`^__\d+(_\d+\.distcp|\.metadata)$`)
	filePattern        = regexp.MustCompile(`(?i)^(.+?)(\.bin|\.pt|\.pth|\.ckpt|\.pth\.tar)((?:\.[^.]+)?\.index(?:\.[^.]+)?\.json)?$`)
	// trainingPattern matches what trainers save beside a model.
	trainingPattern = regexp.MustCompile(`^(training_args|optimizer|scheduler|scaler|rng_state|random_states|sampler)([_.-].*)?$|_optim_states$`)
)

func (torch) UsualNames(variant string) (first, others []string) {
	for _, stem := range []string{"pytorch_model", "diffusion_pytorch_model", "adapter_model"} {
		for _, name := range safetensors.StandardNames(stem, variant) {
			others = append(others, strings.Replace(name, safetensors.FileSuffix, ".bin", 1))
		}
	}
	return others[:2], append(others[2:], metadataName)
}

// Member leaves shards, indexes and variants to the rules of safetensors, which the libraries took over from these files.
func (torch) Member(base string) (format.Member, bool) {
	if base == metadataName || distributedPattern.MatchString(base) {
		return format.Member{Model: metadataName, Role: format.RolePiece, Preference: format.OtherFile}, true
	}
	found := filePattern.FindStringSubmatch(base)
	if found == nil || trainingPattern.MatchString(found[1]) {
		return format.Member{}, false
	}
	stem, suffix, index := found[1], found[2], found[3]
	prefix := ""
	if strings.HasPrefix(stem, "pytorch_model") {
		prefix = "pytorch_"
	}
	m, ok := safetensors.Format.Member(stem[len(prefix):] + safetensors.FileSuffix + index)
	if m.Role == format.RolePiece {
		m.Role = format.RoleFile
	}
	if suffix == ".bin" && m.Preference == format.OtherFile { // any program's data can end so
		m.Preference = format.Accessory
	}
	if m.Needs != "" {
		m.Needs = prefix + m.Model + suffix + ".index.json"
	}
	// a.pt and a.ckpt are two models.
	m.Model = suffix + "/" + prefix + "." + m.Model
	if m.VariantOf != "" {
		m.VariantOf = suffix + "/" + prefix + "." + m.VariantOf
	}
	return m, ok
}
