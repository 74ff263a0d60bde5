//go:build !purego

#include "textflag.h"

// Both routines do what indexWords does. They store a whole vector of offsets and then advance by
// the number that are real, so no branch depends on the text. The padding takes the excess.

// EMIT stores at DI the offsets for the low 8 bits of the mask in AX, and moves on by 8 bytes.
// R8 is the table, X4 holds the offset of those bytes in each lane, and X5 holds eights.
#define EMIT \
	MOVBLZX AL, BX             \
	SHRL    $8, AX             \
	SHLL    $4, BX             \
	VPADDW  (R8)(BX*1), X4, X6 \
	VMOVDQU X6, (DI)           \
	POPCNTL BX, BX             \
	LEAQ    (DI)(BX*2), DI     \
	VPADDW  X5, X4, X4

// func indexAVX2(stops *[Size + block]uint16, text, ahead []byte, a, b byte, table *[256][8]uint16) (count int, ascii bool)
TEXT ·indexAVX2(SB), NOSPLIT, $0-81
	MOVQ         stops+0(FP), DI
	MOVQ         text_base+8(FP), SI
	MOVQ         text_len+16(FP), CX
	MOVQ         ahead_base+32(FP), DX
	SUBQ         SI, DX
	MOVQ         table+64(FP), R8
	MOVBLZX      a+56(FP), AX
	VMOVD        AX, X0
	VPBROADCASTB X0, Y0
	MOVBLZX      b+57(FP), AX
	VMOVD        AX, X1
	VPBROADCASTB X1, Y1
	MOVL         $0x1f, AX
	VMOVD        AX, X2
	VPBROADCASTB X2, Y2          // The last control character.
	VPXOR        Y3, Y3, Y3      // All the text, ORed together.
	VPXOR        X4, X4, X4
	MOVL         $8, AX
	VMOVD        AX, X5
	VPBROADCASTW X5, X5
	ADDQ         SI, CX
	JMP          test

loop:
	PREFETCHT1 (SI)(DX*1)

	VMOVDQU   (SI), Y6
	VPOR      Y6, Y3, Y3
	VPCMPEQB  Y6, Y0, Y7
	VPCMPEQB  Y6, Y1, Y8
	VPMINUB   Y6, Y2, Y9
	VPCMPEQB  Y6, Y9, Y9
	VPOR      Y7, Y8, Y7
	VPOR      Y7, Y9, Y7
	VPMOVMSKB Y7, AX
	EMIT
	EMIT
	EMIT
	EMIT
	ADDQ      $32, SI

test:
	CMPQ      SI, CX
	JB        loop
	VPMOVMSKB Y3, AX
	TESTL     AX, AX
	SETEQ     ascii+80(FP)
	SUBQ      stops+0(FP), DI
	SHRQ      $1, DI
	MOVQ      DI, count+72(FP)
	VZEROUPPER
	RET

// The bytes 0 to 63.
DATA lanes<>+0(SB)/8, $0x0706050403020100
DATA lanes<>+8(SB)/8, $0x0f0e0d0c0b0a0908
DATA lanes<>+16(SB)/8, $0x1716151413121110
DATA lanes<>+24(SB)/8, $0x1f1e1d1c1b1a1918
DATA lanes<>+32(SB)/8, $0x2726252423222120
DATA lanes<>+40(SB)/8, $0x2f2e2d2c2b2a2928
DATA lanes<>+48(SB)/8, $0x3736353433323130
DATA lanes<>+56(SB)/8, $0x3f3e3d3c3b3a3938
GLOBL lanes<>(SB), RODATA|NOPTR, $64

// func indexAVX512(stops *[Size + block]uint16, text, ahead []byte, a, b byte) (count int, ascii bool)
TEXT ·indexAVX512(SB), NOSPLIT, $0-73
	MOVQ         stops+0(FP), DI
	MOVQ         text_base+8(FP), SI
	MOVQ         text_len+16(FP), CX
	MOVQ         ahead_base+32(FP), DX
	SUBQ         SI, DX
	MOVBLZX      a+56(FP), AX
	VPBROADCASTB AX, Z0
	MOVBLZX      b+57(FP), AX
	VPBROADCASTB AX, Z1
	MOVL         $0x20, AX
	VPBROADCASTB AX, Z2          // The first byte past the control characters.
	VPXORQ       Z3, Z3, Z3      // All the text, ORed together.
	VPXORQ       Z4, Z4, Z4      // The block's offset, in each lane.
	MOVL         $64, AX
	VPBROADCASTW AX, Z5
	VMOVDQU8     lanes<>(SB), Z8
	ADDQ         SI, CX
	JMP          test

loop:
	PREFETCHT1 (SI)(DX*1)

	VMOVDQU8      (SI), Z6
	VPORQ         Z6, Z3, Z3
	VPCMPEQB      Z6, Z0, K1
	VPCMPEQB      Z6, Z1, K2
	VPCMPUB       $1, Z2, Z6, K3 // Less than.
	KORQ          K1, K2, K1
	KORQ          K1, K3, K1
	VPCOMPRESSB   Z8, K1, Z6     // Merging into Z6 avoids a false dependency on the last round.
	KMOVQ         K1, AX
	POPCNTQ       AX, AX
	VPMOVZXBW     Y6, Z7
	VPADDW        Z4, Z7, Z7
	VMOVDQU16     Z7, (DI)
	CMPQ          AX, $32
	JBE           next
	VEXTRACTI64X4 $1, Z6, Y6
	VPMOVZXBW     Y6, Z7
	VPADDW        Z4, Z7, Z7
	VMOVDQU16     Z7, 64(DI)

next:
	LEAQ   (DI)(AX*2), DI
	VPADDW Z5, Z4, Z4
	ADDQ   $64, SI

test:
	CMPQ     SI, CX
	JB       loop
	VPMOVB2M Z3, K1
	KORTESTQ K1, K1
	SETEQ    ascii+72(FP)
	SUBQ     stops+0(FP), DI
	SHRQ     $1, DI
	MOVQ     DI, count+64(FP)
	VZEROUPPER
	RET
