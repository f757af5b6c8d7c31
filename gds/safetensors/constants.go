package safetensors

import "github.com/penstock-go/penstock/gds/weights"

// The element types of the format.
const (
	F4         = weights.F4
	F6E2M3     = weights.F6E2M3
	F6E3M2     = weights.F6E3M2
	Bool       = weights.Bool
	U8         = weights.U8
	I8         = weights.I8
	F8E5M2     = weights.F8E5M2
	F8E4M3     = weights.F8E4M3
	F8E8M0     = weights.F8E8M0
	F8E4M3FNUZ = weights.F8E4M3FNUZ
	F8E5M2FNUZ = weights.F8E5M2FNUZ
	I16        = weights.I16
	U16        = weights.U16
	F16        = weights.F16
	BF16       = weights.BF16
	I32        = weights.I32
	U32        = weights.U32
	F32        = weights.F32
	C64        = weights.C64
	F64        = weights.F64
	I64        = weights.I64
	U64        = weights.U64
)

// The choices of [weights.Verify].
const (
	VerifyAuto = weights.VerifyAuto
	VerifyAll  = weights.VerifyAll
	VerifyNone = weights.VerifyNone
)

// ErrChecksum is [weights.ErrChecksum].
var ErrChecksum = weights.ErrChecksum
