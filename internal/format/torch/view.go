package torch

import (
	"archive/zip"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/pickle"
	"github.com/penstock-go/penstock/internal/tensor"
)

// maxDimensions is the most that PyTorch's operators take.
const maxDimensions = 64

// dtypes has the types by the names of their storages, and by their own.
var dtypes = map[pickle.Global]tensor.DType{
	"torch.DoubleStorage": tensor.F64, "torch.float64": tensor.F64,
	"torch.FloatStorage": tensor.F32, "torch.float32": tensor.F32,
	"torch.HalfStorage": tensor.F16, "torch.float16": tensor.F16,
	"torch.BFloat16Storage": tensor.BF16, "torch.bfloat16": tensor.BF16,
	"torch.LongStorage": tensor.I64, "torch.int64": tensor.I64,
	"torch.IntStorage": tensor.I32, "torch.int32": tensor.I32,
	"torch.ShortStorage": tensor.I16, "torch.int16": tensor.I16,
	"torch.CharStorage": tensor.I8, "torch.int8": tensor.I8,
	"torch.ByteStorage": tensor.U8, "torch.uint8": tensor.U8, "torch.storage.UntypedStorage": tensor.U8,
	"torch.BoolStorage": tensor.Bool, "torch.bool": tensor.Bool,
	"torch.ComplexFloatStorage": tensor.C64, "torch.complex64": tensor.C64,
	"torch.ComplexDoubleStorage": tensor.C128, "torch.complex128": tensor.C128, "torch.complex32": tensor.C32,
	"torch.uint16": tensor.U16, "torch.uint32": tensor.U32, "torch.uint64": tensor.U64,
	"torch.float8_e4m3fn": tensor.F8E4M3, "torch.float8_e4m3fnuz": tensor.F8E4M3FNUZ, "torch.float8_e8m0fnu": tensor.F8E8M0,
	"torch.float8_e5m2": tensor.F8E5M2, "torch.float8_e5m2fnuz": tensor.F8E5M2FNUZ,
	"torch.float4_e2m1fn_x2": tensor.F4,
}

// An unloadableError is about a tensor that is in order, but is not plain elements of a known type. It ends with what to do.
type unloadableError struct{ error }

func unloadable(message string, args ...any) error {
	return unloadableError{fmt.Errorf(message, args...)}
}

func dtypeOf(v pickle.Value) (tensor.DType, error) {
	name, ok := v.(pickle.Global)
	if !ok {
		return "", format.Malformed("its type has no name")
	}
	if dtypes[name] == "" {
		return "", unloadable("its type, %s, is not one that Penstock loads. Save it with another", name)
	}
	return dtypes[name], nil
}

const (
	rebuildV2       = "torch._utils._rebuild_tensor_v2"
	rebuildV3       = "torch._utils._rebuild_tensor_v3"
	rebuildSubclass = "torch._tensor._rebuild_from_type_v2"
)

// isTensor reports whether Python would make a tensor of v, of whatever kind.
func isTensor(v pickle.Value) bool {
	o, ok := v.(*pickle.Object)
	return ok && (strings.HasPrefix(string(o.Class), "torch._utils._rebuild_") || strings.HasPrefix(string(o.Class), "torch._tensor._rebuild_from_type"))
}

// A view is a tensor in an archive's storage.
type view struct {
	tensor.Info
	storage *zip.File
	piece   tensor.Piece // whose Off counts from the start of the storage
}

// viewOf interprets a value of which isTensor is true.
func (a *archive) viewOf(o *pickle.Object) (view, error) {
	function, args := o.Class, o.Args
	for range 4 { // as many wrappers as a tensor can have
		switch function {
		case rebuildV2, rebuildV3:
			return a.plainView(args, function == rebuildV3)
		case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
			if len(args) == 0 || !isTensor(args[0]) {
				return view{}, format.Malformed("it is a parameter without a tensor")
			}
			function, args = args[0].(*pickle.Object).Class, args[0].(*pickle.Object).Args
		case rebuildSubclass, "torch._tensor._rebuild_from_type":
			if len(args) < 3 {
				return view{}, format.Malformed("it is a subclass without a tensor")
			}
			function, _ = args[0].(pickle.Global)
			args, _ = pickle.Items(args[2], pickle.Tuple)
		case "torch._utils._rebuild_qtensor":
			return view{}, unloadable("it is quantized. Save its dequantize() or its int_repr()")
		case "torch._utils._rebuild_sparse_tensor":
			return view{}, unloadable("it is sparse. Save its to_dense()")
		case "torch._utils._rebuild_meta_tensor_no_storage":
			return view{}, unloadable("it was on the meta device, and has no data. Save it from a real one")
		default:
			return view{}, unloadable("it is no plain tensor, but one for %s to make. Save a plain one, such as the full_tensor() of a DTensor", function)
		}
	}
	return view{}, format.Malformed("it is wrapped in itself")
}

// plainView takes storage, offset, size, stride, requires_grad and hooks, then a dtype if hasDType, then perhaps metadata.
func (a *archive) plainView(args []pickle.Value, hasDType bool) (v view, err error) {
	required := 6
	if hasDType {
		required++
	}
	if len(args) < required {
		return v, format.Malformed("it is described by %d values, where %d belong", len(args), required)
	}
	if v.storage, v.DType, err = a.storageOf(args[0]); err == nil && hasDType {
		v.DType, err = dtypeOf(args[6])
	}
	if err != nil {
		return v, err
	}
	if len(args) > required {
		if flags, _ := pickle.Items(args[required], pickle.Dict); len(flags) > 0 {
			return v, unloadable("it is a view that is yet to be conjugated or negated. Save its resolve_conj().resolve_neg()")
		}
	}
	offset, ok := args[1].(pickle.Int)
	shape, shapeOK := counts(args[2])
	strides, stridesOK := counts(args[3])
	if !ok || offset < 0 || !shapeOK || !stridesOK || len(shape) != len(strides) {
		return v, format.Malformed("its offset, shape and strides are not counts for at most %d dimensions", maxDimensions)
	}
	return v, v.place(int64(offset), shape, strides)
}

// storageOf takes the persistent id ("storage", type, key, device, elements).
func (a *archive) storageOf(v pickle.Value) (*zip.File, tensor.DType, error) {
	reference, _ := v.(pickle.Persistent)
	id, _ := pickle.Items(reference.ID, pickle.Tuple)
	if len(id) != 5 || id[0] != pickle.String("storage") {
		return nil, "", format.Malformed("it has no storage")
	}
	dtype, err := dtypeOf(id[1])
	if err != nil {
		return nil, "", err
	}
	key, _ := id[2].(pickle.String)
	f := a.entries["data/"+tensor.Clip(string(key))]
	if f == nil {
		return nil, "", format.Malformed("its storage %q is not in the zip archive", tensor.Clip(string(key)))
	}
	elements, ok := id[4].(pickle.Int)
	if size, err := tensor.ByteSize(dtype, []int64{int64(elements)}); !ok || err != nil || uint64(size) != f.UncompressedSize64 {
		return nil, "", format.Malformed("its storage %q has %d bytes, which are not %d elements of %s", key, f.UncompressedSize64, elements, dtype)
	}
	return f, dtype, nil
}

// counts takes a tuple or a torch.Size.
func counts(v pickle.Value) (all []int64, ok bool) {
	if size, ok := v.(*pickle.Object); ok && size.Class == "torch.Size" && len(size.Args) == 1 {
		v = size.Args[0]
	}
	items, ok := pickle.Items(v, pickle.Tuple)
	if !ok || len(items) > maxDimensions {
		return nil, false
	}
	all = make([]int64, len(items))
	for i, item := range items {
		n, ok := item.(pickle.Int)
		if all[i] = int64(n); !ok || n < 0 {
			return nil, false
		}
	}
	return all, true
}

// place checks that the view lies within its storage. Its arguments count PyTorch's elements.
func (v *view) place(offset int64, shape, strides []int64) error {
	v.Shape = inElements(v.DType, shape, 1)
	size, err := tensor.ByteSize(v.DType, v.Shape)
	if err != nil {
		return format.Malformed("%w", err)
	}
	if v.piece.Box = tensor.Whole(v.Shape); size == 0 {
		return nil
	}
	_, width := v.DType.Block()
	room := int64(v.storage.UncompressedSize64)/width - offset
	span, packed := int64(1), tensor.PackedStrides(shape)
	for d, n := range shape {
		if n == 1 {
			strides[d] = packed[d] // it means nothing
		} else if room >= span && strides[d] <= (room-span)/(n-1) {
			span += (n - 1) * strides[d]
		} else {
			room = 0
		}
	}
	if span > room {
		return format.Malformed("with the shape %v, the strides %v and the offset %d, it ends beyond its storage of %d bytes", shape, strides, offset, v.storage.UncompressedSize64)
	}
	if v.piece.Off, v.piece.Size = offset*width, span*width; !slices.Equal(strides, packed) {
		v.piece.Strides = strides
	}
	return nil
}

// inElements converts a shape or a position from PyTorch's count, in which a pair of F4 values is one element. A scalar of
// that type gets a dimension, for which PyTorch's count would be ofScalar.
func inElements(dtype tensor.DType, counts []int64, ofScalar int64) []int64 {
	each, _ := dtype.Block()
	if each == 1 {
		return counts
	}
	if counts = slices.Clone(counts); len(counts) == 0 {
		counts = []int64{ofScalar}
	}
	last := &counts[len(counts)-1]
	*last = min(*last, math.MaxInt64/each) * each
	return counts
}

// storedAt returns the view's piece, given where its storage lies.
func (v *view) storedAt(file int, s *tensor.Storage) tensor.Piece {
	p := v.piece
	if p.File, p.Off = file, p.Off+s.Off; s.CRC32 != 0 && p.Size > 0 {
		p.Storage = s
	}
	return p
}

// storageAt finds the bytes of a view's storage. Several goroutines may call it.
func (a *archive) storageAt(f *zip.File) (tensor.Storage, error) {
	off, err := a.locate(f)
	return tensor.Storage{Off: off, Size: int64(f.UncompressedSize64), CRC32: f.CRC32}, err
}

func isUnloadable(err error) bool { return errors.As(err, new(unloadableError)) }
