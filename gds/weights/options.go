package weights

import "io/fs"

// LoadOptions refines a load. Its functions are called one at a time, on the goroutine that loads. Filter, Parts, Slice
// and Into are asked about every tensor before anything is read.
type LoadOptions struct {
	// Filter chooses the tensors to load. Nil means all.
	//
	// A tensor that an index lists and the shards lack fails the load only if Filter wants it. Its type and shape are
	// unknown, so Filter is asked about its name several times, with those of the other tensors.
	Filter func(Info) bool
	// Names, if not nil, limits the load to these tensors, and fails it with [fs.ErrNotExist] if one is missing. Unlike Filter
	// it takes no time for the others, which matters to a caller who loads from a [Source] many times.
	Names []string
	// Slice chooses the part of a tensor to load, or returns nil for all of it. See [Shard].
	Slice func(Info) (*Slice, error)
	// Into gives the caller's own memory for a tensor, which it sees as sliced. The memory must be long enough, and overlap
	// no other tensor's. A load to a GPU takes host memory too. For the zero Data, the load allocates.
	Into func(Info) (Data, error)
	// OnTensor is handed each tensor as soon as all of it has arrived. An error ends the load. If the load fails, the
	// tensors that were handed over are freed with the rest, once the transfers that use them have ended. It is not for
	// [Tensors].
	OnTensor func(Tensor) error
	// OnProgress is told how many of the bytes to load have arrived.
	OnProgress func(done, total int64)
	// Parts gives the tensors to make of a stored one, in place of Slice. If it gives none, Slice is asked.
	Parts func(Info) ([]Part, error)
	// ReadAheadBytes, for [Tensors], is the most bytes of tensors that the loop has not reached: 1 GiB by default. A larger
	// tensor is read alone.
	ReadAheadBytes int64
	// Variant chooses among a folder's weights by the end of their names, in any case: "fp16" for model.fp16.safetensors,
	// "Q4_K_M" for llama-Q4_K_M.gguf.
	Variant string
	// Verify can require checksums, or turn their comparison off.
	Verify Verify
	// OnDamage, if set, is given the error of a tensor that differs from its checksums, once for each damaged piece or
	// part. If it returns nil, the load goes on, and delivers the damaged bytes.
	OnDamage func(Info, error) error
	// Format, if set, is the only format that is accepted.
	Format Format
	// FS, if set, is where the address is a name; "." is its root. Any file system works whose files are [io.ReaderAt], such
	// as an embed.FS, or one from remote.Open with options of your own. An [*os.File] is read as a local file. One that has
	// the method Source() [aio.Source] is read through that, and closed with it.
	FS fs.FS
}

// A Part is one tensor to make of a stored one, such as a rank's gate or up projection of a fused tensor.
type Part struct {
	// Name is the stored tensor's by default. No two tensors of a load may have the same.
	Name string
	// Slice is nil for the whole tensor.
	Slice *Slice
	// Into is the caller's own memory. For the zero Data, [LoadOptions.Into] is asked.
	Into Data
	// OnHost keeps the part in host memory during a load to a GPU.
	OnHost bool
	// More cuts the part along further dimensions, as a mesh of ranks does.
	More []Slice
}

// A Verify says whether a load compares tensors with their checksums. A tensor that differs ends the load with an error
// that matches [ErrChecksum]. [Model.Unverified] counts the bytes that were not compared.
//
// The hash that the Hub or S3 states for a whole file counts as a checksum if the load reads all of that file. It can only be
// compared at the file's end, so OnTensor and [Tensors] may have been given damaged tensors of a load that then fails.
type Verify int

const (
	// VerifyAuto compares every byte that has a checksum. For that it reads the whole of each block that a slice touches.
	// PyTorch's files have one checksum for each storage, which is compared only by a load that reads all of the storage.
	VerifyAuto Verify = iota
	// VerifyAll is VerifyAuto, but fails before reading if a tensor has no checksums. Of a PyTorch storage that is wanted
	// only in part, it reads the rest too, since one checksum covers all of it.
	VerifyAll
	// VerifyNone compares no tensor's bytes.
	VerifyNone
)

// A Format is a kind of file that holds tensors.
type Format string

// The formats. A folder that has several stands for the first of these.
const (
	Safetensors Format = "safetensors"
	GGUF        Format = "GGUF"
	PyTorch     Format = "PyTorch" // files of torch.save, and folders of torch.distributed.checkpoint
)
