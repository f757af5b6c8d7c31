package modelfile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/base/modelfile"
)

// Each layout is that of a kind of repository on the Hub. A minus marks the files that are not to be chosen.
func TestChoose(t *testing.T) {
	for _, c := range []struct{ kind, variant, files, refusal string }{
		{kind: "every framework", files: `-.gitattributes README.md config.json model.safetensors -pytorch_model.bin -tf_model.h5 -flax_model.msgpack
			-rust_model.ot -64.tflite -onnx/config.json -onnx/model.onnx -coreml/x/model.mlpackage/Manifest.json -training_args.bin`},
		{kind: "only pickles", files: `pytorch_model-00001-of-00002.bin pytorch_model-00002-of-00002.bin pytorch_model.bin.index.json -tf_model.h5`},
		{kind: "only ONNX", files: `config.json onnx/model.onnx onnx/model.onnx_data`},
		{kind: "the publisher's own format", files: `model-00001-of-00001.safetensors model.safetensors.index.json mtp.safetensors
			-consolidated.safetensors -original/model.safetensors -original/params.json -metal/model.bin -checkpoint-500/model.safetensors`},
		{kind: "heads in pickles", files: `model.safetensors sparse_linear.pt 2_Dense/pytorch_model.bin 3_Dense/model.safetensors -3_Dense/pytorch_model.bin`},
		{kind: "an adapter beside its base", files: `pytorch_model.bin adapter_model.safetensors -adapter_model.bin`},
		{kind: "a pipeline", files: `model_index.json -v1-pruned.safetensors unet/diffusion_pytorch_model.safetensors
			-unet/diffusion_pytorch_model.fp16.safetensors -unet/diffusion_pytorch_model.bin vae/diffusion_pytorch_model.fp16.safetensors`},
		{kind: "a pipeline's variant", variant: "fp16", files: `model_index.json -unet/diffusion_pytorch_model.safetensors vae/diffusion_pytorch_model.safetensors
			unet/diffusion_pytorch_model.fp16-00001-of-00001.safetensors unet/diffusion_pytorch_model.safetensors.index.fp16.json`},
		{kind: "a missing variant", variant: "fp8", files: `model.safetensors`, refusal: `no variant "fp8"`},
		{kind: "one quantization", files: `README.md m-IQ4_XS-imatrix.gguf -m-imatrix.gguf`},
		{kind: "quantizations", files: `m-Q4_0.gguf m-Q8_0.gguf`, refusal: "several GGUF models"},
		{kind: "a quantization in a folder", variant: "bf16", files: `-m-Q4_0.gguf BF16/m-00001-of-00002.gguf BF16/m-00002-of-00002.gguf mmproj-BF16.gguf -mmproj-F16.gguf`},
		{kind: "a projector", variant: "Q4_0", files: `m-Q4_0.gguf -m-Q8_0.gguf -mmproj-BF16.gguf mmproj-F16.gguf`},
		{kind: "only a projector has the variant", variant: "F16", files: `m-Q4_0.gguf mmproj-F16.gguf`, refusal: `variant "F16"`},
		{kind: "GGUF beside safetensors", files: `model.safetensors -m-Q4_0.gguf -m-Q8_0.gguf`},
		{kind: "GGUF asked for", variant: "Q8_0", files: `config.json -model.safetensors -m-Q4_0.gguf m-Q8_0.gguf`},
		{kind: "no weights", files: `tokenizer.json`},
	} {
		var all, want []string
		for _, name := range strings.Fields(c.files) {
			if all = append(all, strings.TrimPrefix(name, "-")); name[0] != '-' {
				want = append(want, name)
			}
		}
		got, err := modelfile.Choose(all, c.variant)
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) || c.refusal == "" && !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", c.kind, got, err)
		}
	}
}

func TestGlob(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*.json": true, "a/": true, "./a/b+1.json": true, "a/b+[0-9].jso?": true, "a/b+[!0-9].json": false, "b+1.json": false, "a": false,
	} {
		if glob, err := modelfile.Glob(pattern); err != nil || glob.MatchString("a/b+1.json") != want {
			t.Errorf("%q gave %v, %v", pattern, glob, err)
		}
	}
	if _, err := modelfile.Glob("[a"); err == nil {
		t.Error("an open bracket was accepted")
	}
}
