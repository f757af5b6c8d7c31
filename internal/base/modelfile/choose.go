package modelfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Glob compiles a pattern as huggingface_hub takes it: * matches slashes too, and a slash at the end means a whole folder.
func Glob(pattern string) (*regexp.Regexp, error) {
	text := strings.TrimPrefix(pattern, "./")
	if strings.HasSuffix(text, "/") {
		text += "*"
	}
	text = strings.NewReplacer(`\*`, ".*", `\?`, ".", `\[!`, "[^", `\[`, "[", `\]`, "]").Replace(regexp.QuoteMeta(text))
	compiled, err := regexp.Compile("^" + text + "$")
	if err != nil || pattern == "" {
		return nil, fmt.Errorf("%q is not a pattern such as *.json: %w", pattern, fs.ErrInvalid)
	}
	return compiled, nil
}

var (
	// copyFolder matches the folders that hold the model of their parent once more.
	copyFolder = regexp.MustCompile(`^(original|onnx|openvino|coreml|metal|tflite|gguf|checkpoint-\d+|global_step\d+|.*\.mlpackage)$`)
	// copyPickle matches pickles that are the model again, or the state of its training.
	copyPickle = regexp.MustCompile(`^((diffusion_|open_clip_)?pytorch_model|adapter_model|model|consolidated|optimizer|scheduler|training_args|rng_state(_\d+)?)(\.|$)`)
	// libraryName matches the names that the Hugging Face libraries load, and captures a variant such as fp16.
	libraryName = regexp.MustCompile(`^(?:model|(?:diffusion_)?pytorch_model|adapter_model)(?:\.(.+))?$`)
)

// Choose returns the files that make one whole model, out of all those under a folder. It leaves out hidden files, and the
// same weights in another format or variant. variant may be empty.
func Choose(names []string, variant string) ([]string, error) {
	var chosen []string
	byFolder := map[string][]string{}
	for _, name := range names {
		if Parse(name).Format != NotWeights {
			byFolder[path.Dir(name)] = append(byFolder[path.Dir(name)], name)
		}
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isCopy(name, byFolder) })
	// A pickle beside GGUF files is often an importance matrix or the like, so only a known name counts.
	best := Export
	for _, name := range names {
		if w := Parse(name); w.Format != NotWeights && (w.Format != Pickle || copyPickle.MatchString(path.Base(w.Set))) {
			best = min(best, w.Format)
		}
	}
	gguf, err := chooseGGUF(names, variant)
	asksForGGUF := variant != "" && len(gguf) > 0
	if best == GGUF && err != nil {
		return nil, err
	}
	pipeline, found := slices.Contains(names, "model_index.json"), variant == "" || asksForGGUF
	for _, name := range names {
		switch w := Parse(name); {
		case w.Format == NotWeights:
		case best == GGUF || asksForGGUF:
			if !slices.Contains(gguf, name) {
				continue
			}
		case w.Format > max(best, Pickle), pipeline && path.Dir(name) == ".", !isBest(w, byFolder[path.Dir(name)], variant):
			continue
		default:
			found = found || variantOf(w) == variant
		}
		chosen = append(chosen, name)
	}
	if !found {
		return nil, fmt.Errorf("the model has no variant %q: %w", variant, fs.ErrNotExist)
	}
	return chosen, nil
}

// isCopy reports whether a file is hidden, or in a folder of copies beside the weights themselves.
func isCopy(name string, weightsByFolder map[string][]string) bool {
	for ; name != "."; name = path.Dir(name) {
		if base := path.Base(name); base[0] == '.' || copyFolder.MatchString(base) && weightsByFolder[path.Dir(name)] != nil {
			return true
		}
	}
	return false
}

func variantOf(w Weights) string {
	if m := libraryName.FindStringSubmatch(path.Base(w.Set)); m != nil {
		return m[1]
	}
	return ""
}

// isBest reports whether no file of the same folder has the same weights in a better form.
func isBest(w Weights, folder []string, variant string) bool {
	base := path.Base(w.Set)
	isLibrarys := libraryName.MatchString(base)
	// The variant that is asked for comes first, then the plain weights, and then the format decides.
	rank := func(w Weights) int {
		return int(w.Format) + int(Export)*cmp.Or(1+slices.Index([]string{variant, ""}, variantOf(w)), 3)
	}
	return !slices.ContainsFunc(folder, func(name string) bool {
		other := Parse(name)
		switch {
		case other.Format > Pickle:
			return false
		case other.Set == w.Set && other.Format < w.Format:
			return true
		case !libraryName.MatchString(path.Base(other.Set)):
			return false
		case isLibrarys:
			return strings.HasPrefix(base, "adapter") == strings.HasPrefix(path.Base(other.Set), "adapter") && rank(other) < rank(w)
		}
		return strings.HasPrefix(base, "consolidated") || w.Format == Pickle && copyPickle.MatchString(base) && !strings.HasPrefix(base, "open_clip")
	})
}

// chooseGGUF returns the files of one quantization, and one vision projector if there is any.
func chooseGGUF(names []string, variant string) (chosen []string, err error) {
	var all, models, projectors []string
	for _, name := range names {
		switch w := Parse(name); {
		case w.Format != GGUF:
		case !w.IsAccessory():
			all = append(all, w.Set)
		case strings.Contains(strings.ToLower(path.Base(name)), "mmproj"):
			projectors = append(projectors, w.Set)
		}
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	for _, set := range all {
		if variant == "" || endsIn(set, variant) || endsIn(path.Dir(set), variant) {
			models = append(models, set)
		}
	}
	switch {
	case len(models) == 0:
		return nil, fmt.Errorf("there is no GGUF model of the variant %q, only %q: %w", variant, all, fs.ErrNotExist)
	case len(models) > 1:
		return nil, fmt.Errorf("there are several GGUF models: %q. Name one, or ask for a variant: %w", models, fs.ErrInvalid)
	}
	for _, wanted := range []string{variant, "F16", "BF16"} {
		if i := slices.IndexFunc(projectors, func(set string) bool { return endsIn(set, wanted) }); i >= 0 {
			projectors = projectors[i:]
			break
		}
	}
	models = append(models, projectors[:min(len(projectors), 1)]...)
	for _, name := range names {
		if w := Parse(name); w.Format == GGUF && slices.Contains(models, w.Set) {
			chosen = append(chosen, name)
		}
	}
	return chosen, nil
}

// endsIn reports whether a name ends in a variant, as "llama-Q4_K_M" does.
func endsIn(name, variant string) bool {
	stem, ok := strings.CutSuffix(strings.ToLower(name), strings.ToLower(variant))
	return ok && variant != "" && (stem == "" || strings.Contains("./-_", stem[len(stem)-1:]))
}
