#include "textflag.h"

// x^(2048+32) and x^(2048-32) modulo the polynomial, reflected and doubled. They move the two halves of a
// 16-byte lane on by 256 bytes.
DATA steps<>+0(SB)/8, $0xdcb17aa4
DATA steps<>+8(SB)/8, $0xb9e02b86
GLOBL steps<>(SB), RODATA|NOPTR, $16

// FOLD moves sum on by 256 bytes, and adds the bytes that are there.
#define FOLD(at, sum, low) \
	VPCLMULQDQ $0x00, Z4, sum, low \
	VPCLMULQDQ $0x11, Z4, sum, sum \
	VPTERNLOGD $0x96, at(SI), low, sum

// func foldVectors(p []byte) uint32
TEXT ·foldVectors(SB), NOSPLIT, $256-28
	MOVQ p_base+0(FP), SI
	MOVQ p_len+8(FP), CX
	VBROADCASTI32X4 steps<>(SB), Z4

	// A CRC starts by inverting the first four bytes.
	MOVL      $-1, AX
	VMOVD     AX, X0
	VPXORD    (SI), Z0, Z0
	VMOVDQU64 64(SI), Z1
	VMOVDQU64 128(SI), Z2
	VMOVDQU64 192(SI), Z3
	SUBQ      $256, CX

fold:
	ADDQ $256, SI

	// The processor's own prefetching stops at the end of each page. A prefetch never faults.
	PREFETCHT1 4096(SI)
	PREFETCHT1 4160(SI)
	PREFETCHT1 4224(SI)
	PREFETCHT1 4288(SI)
	FOLD(0, Z0, Z5)
	FOLD(64, Z1, Z6)
	FOLD(128, Z2, Z7)
	FOLD(192, Z3, Z8)
	SUBQ $256, CX
	JNZ  fold

	// These 256 bytes leave the same remainder as all of p.
	VMOVDQU64 Z0, (SP)
	VMOVDQU64 Z1, 64(SP)
	VMOVDQU64 Z2, 128(SP)
	VMOVDQU64 Z3, 192(SP)
	VZEROUPPER
	XORL      AX, AX

divide:
	CRC32Q (SP)(CX*1), AX
	ADDQ   $8, CX
	CMPQ   CX, $256
	JNE    divide
	NOTL   AX
	MOVL   AX, ret+24(FP)
	RET
