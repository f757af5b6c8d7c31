package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/tool/model"
)

func declareExport(fs *pflag.FlagSet, e *model.Export) {
	addTo := func(patterns *[]model.Pattern) func(string) error {
		return func(text string) error {
			compiled, err := modelfile.Glob(text)
			*patterns = append(*patterns, model.Pattern{Text: text, Regexp: compiled})
			return err
		}
	}
	fs.Func("include", "write only the tensors whose names match `PATTERN`, such as 'model.*'", addTo(&e.Include))
	fs.Func("exclude", "leave out the tensors whose names match `PATTERN`", addTo(&e.Exclude))
	fs.StringVar(&e.StripPrefix, "strip-prefix", "", "remove `TEXT` from the start of the names that have it")
	fs.Func("dtype", "convert the tensors of F32, F16 and BF16 to this `type`: F32, F16 or BF16", func(text string) error {
		// People also write PyTorch's names, such as bfloat16, and fp16.
		spellings := strings.NewReplacer("TORCH.", "", "FLOAT", "F", "FP", "F")
		if e.DType = weights.DType(spellings.Replace(strings.ToUpper(text))); !slices.Contains(model.CastTypes, e.DType) {
			return errors.New("want F32, F16 or BF16")
		}
		return nil
	})
}
