#include "textflag.h"

// MOVE copies one cache line, and asks for the one that is two pages ahead.
#define MOVE(at) \
	PREFETCHT1 (8192+at)(SI) \
	VMOVDQU    at(SI), Y0 \
	VMOVDQU    (32+at)(SI), Y1 \
	VMOVNTDQ   Y0, at(DI) \
	VMOVNTDQ   Y1, (32+at)(DI)

// func streamLines(dst, src *byte, n int)
TEXT ·streamLines(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

next:
	MOVE(0)
	MOVE(64)
	MOVE(128)
	MOVE(192)
	ADDQ $256, SI
	ADDQ $256, DI
	SUBQ $256, CX
	JNZ  next
	SFENCE
	VZEROUPPER
	RET

// func Prefetch(b []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), SI
	MOVQ b_len+8(FP), CX
	ADDQ SI, CX
	ANDQ $-64, SI

line:
	PREFETCHT1 (SI)
	ADDQ       $64, SI
	CMPQ       SI, CX
	JCS        line
	RET
