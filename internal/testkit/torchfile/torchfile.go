// Package torchfile writes pickles and archives as PyTorch does, for tests that run without it. ci/torchfiles has PyTorch
// itself write them.
package torchfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// A Value is the opcodes that push one value.
type Value string

func join(values []Value) (all Value) {
	var b strings.Builder
	for _, v := range values {
		b.WriteString(string(v))
	}
	return Value(b.String())
}

// Int is an integer.
func Int(n int64) Value {
	return Value(binary.LittleEndian.AppendUint64([]byte("\x8a\x08"), uint64(n)))
}

// Text is a string.
func Text(s string) Value {
	return Value(binary.LittleEndian.AppendUint32([]byte("X"), uint32(len(s)))) + Value(s)
}

// Tuple is a tuple.
func Tuple(items ...Value) Value { return "(" + join(items) + "t" }

// List is a list.
func List(items ...Value) Value { return "](" + join(items) + "e" }

// Dict takes keys and values in turn.
func Dict(items ...Value) Value { return "}(" + join(items) + "u" }

// Ints is a tuple of integers.
func Ints(all ...int64) Value {
	items := make([]Value, len(all))
	for i, n := range all {
		items[i] = Int(n)
	}
	return Tuple(items...)
}

// Global is a dotted name.
func Global(name string) Value {
	dot := strings.LastIndexByte(name, '.')
	return Value("c" + name[:dot] + "\n" + name[dot+1:] + "\n")
}

// Call is the call of a function.
func Call(function string, args ...Value) Value { return Global(function) + Tuple(args...) + "R" }

// Object takes the names and values of attributes in turn.
func Object(class string, attributes ...Value) Value {
	return Global(class) + ")\x81" + Dict(attributes...) + "b"
}

// Pickle ends a value.
func Pickle(v Value) []byte { return []byte("\x80\x02" + v + ".") }

// A View is a tensor in the storage with that index, which has StorageBytes.
type View struct {
	DType          string // such as "float32"
	Storage        int
	StorageBytes   int64
	Offset         int64
	Shape, Strides []int64
}

// Value describes the tensor.
func (v View) Value() Value {
	id := Tuple(Text("storage"), Global("torch.storage.UntypedStorage"), Text(fmt.Sprint(v.Storage)), Text("cpu"), Int(v.StorageBytes))
	return Call("torch._utils._rebuild_tensor_v3", id+"Q", Int(v.Offset), Ints(v.Shape...), Ints(v.Strides...), "\x89", Call("collections.OrderedDict"), Global("torch."+v.DType))
}

// Bytes is a tensor of all n bytes of a storage.
func Bytes(storage int, n int64) Value {
	return View{"uint8", storage, n, 0, []int64{n}, []int64{1}}.Value()
}

// Save returns the file of a value and its storages.
func Save(v Value, storages ...[]byte) []byte {
	entries := map[string][]byte{"data.pkl": Pickle(v), "byteorder": []byte("little")}
	for i, data := range storages {
		entries[fmt.Sprint("data/", i)] = data
	}
	return Zip(zip.Store, entries)
}

// Zip puts entries in one folder of an archive. It only labels them with the method.
func Zip(method uint16, entries map[string][]byte) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		data := entries[name]
		size := uint64(len(data))
		// A buffer cannot fail.
		entry, _ := w.CreateRaw(&zip.FileHeader{Name: "archive/" + name, Method: method, CRC32: crc32.ChecksumIEEE(data), CompressedSize64: size, UncompressedSize64: size})
		_, _ = entry.Write(data)
	}
	_ = w.Close()
	return b.Bytes()
}

// A Chunk is a part of a distributed checkpoint's one tensor, "w" of type uint8.
type Chunk struct {
	Start, Shape []int64
	File         string
	Off, Size    int64
	More         []Value // attributes of its place in the file
}

// Metadata returns the .metadata of that tensor, and of a value "lr" that is none.
func Metadata(shape []int64, chunks ...Chunk) []byte {
	const module = "torch.distributed.checkpoint.metadata."
	size := func(n []int64) Value { return Call("torch.Size", Ints(n...)) }
	var listed, stored []Value
	for _, c := range chunks {
		listed = append(listed, Object(module+"ChunkStorageMetadata", Text("offsets"), size(c.Start), Text("sizes"), size(c.Shape)))
		place := append([]Value{Text("relative_path"), Text(c.File), Text("offset"), Int(c.Off), Text("length"), Int(c.Size)}, c.More...)
		stored = append(stored, Object(module+"MetadataIndex", Text("fqn"), Text("w"), Text("offset"), size(c.Start)),
			Object("torch.distributed.checkpoint.filesystem._StorageInfo", place...))
	}
	properties := Global(module+"TensorProperties") + ")\x81" + Tuple(Global("torch.uint8")) + "b"
	w := Object(module+"TensorStorageMetadata", Text("properties"), properties, Text("size"), size(shape), Text("chunks"), List(listed...))
	values := Dict(Text("w"), w, Text("lr"), Object(module+"BytesStorageMetadata"))
	return Pickle(Object(module+"Metadata", Text("state_dict_metadata"), values, Text("storage_data"), Dict(stored...)))
}
