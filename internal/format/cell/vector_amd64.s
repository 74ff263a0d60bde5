//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// In every routine SI is the window's text and R8 the current row's span. R9 is the distance
// between rows in bytes, CX the number of rows, which is at least 1, and AX the rows done.
#define START(r) \
	MOVQ  run_spans(r), R8                \
	IMUL3Q $const_spanBytes, run_width(r), R9 \
	MOVQ  run_rows(r), CX                 \
	XORL  AX, AX

// func matchAVX2(text *byte, r *run, feed *uint16, s *shape) int
// It does what matchWords does. DI is the stop of the line feed before the row, and BX the step.
TEXT ·matchAVX2(SB), NOSPLIT, $0-40
	MOVQ   text+0(FP), SI
	MOVQ   r+8(FP), DX
	START(DX)
	MOVQ   feed+16(FP), DI
	MOVQ   s+24(FP), DX
	MOVQ   shape_steps(DX), R10
	IMUL3Q $step__size, (shape_steps+8)(DX), R11
	ADDQ   R10, R11
	MOVQ   shape_stops(DX), R12

row:
	MOVQ R10, BX

step:
	MOVL    step_stop(BX), DX
	MOVWLZX (DI)(DX*2), DX
	ADDL    step_offset(BX), DX
	ANDL    $const_offsetMask, DX
	VMOVDQU (SI)(DX*1), Y0
	VPXOR   step_text(BX), Y0, Y0
	VPTEST  step_mask(BX), Y0
	JNZ     done

	MOVWLZX (step_halves+half_index)(BX), R13
	MOVWLZX (step_halves+half_add)(BX), R14
	ADDL    DX, R14
	MOVW    R14, (R8)(R13*2)
	MOVWLZX (step_halves+half__size+half_index)(BX), R13
	ADDW    (step_halves+half__size+half_add)(BX), DX
	MOVW    DX, (R8)(R13*2)
	ADDQ    $step__size, BX
	CMPQ    BX, R11
	JB      step

	LEAQ (DI)(R12*2), DI
	ADDQ R9, R8
	INCQ AX
	CMPQ AX, CX
	JB   row

done:
	MOVQ AX, ret+32(FP)
	VZEROUPPER
	RET

// WORDS loads the numbers of four rows, and moves R8 past them. BX is the vectors and Y15 is zero.
// Y0 gets their words aligned right, and Y1 is all ones where there is a minus sign. A lane of Y2
// is not zero if its number is too long, is empty, starts with no digit or has a leading zero.
#define WORDS \
	LEAQ        (R8)(R9*2), R10                 \
	MOVWLZX     (R8), R11                       \
	MOVWLZX     (R8)(R9*1), R12                 \
	MOVWLZX     (R10), R13                      \
	MOVWLZX     (R10)(R9*1), DX                 \
	VMOVQ       (SI)(R11*1), X0                 \
	VPINSRQ     $1, (SI)(R12*1), X0, X0         \
	VMOVQ       (SI)(R13*1), X1                 \
	VPINSRQ     $1, (SI)(DX*1), X1, X1          \
	VINSERTI128 $1, X1, Y0, Y0                  \
	VMOVD       (R8), X3                        \
	VPINSRD     $1, (R8)(R9*1), X3, X3          \
	VPINSRD     $2, (R10), X3, X3               \
	VPINSRD     $3, (R10)(R9*1), X3, X3         \
	LEAQ        (R10)(R9*2), R8                 \
	VPMOVZXDQ   X3, Y3                          \
	VPSRLQ      $16, Y3, Y4                     \
	VPSUBQ      Y3, Y4, Y3                      \
	VPAND       vectors_offset(BX), Y3, Y3      \
	VPSLLQ      $3, Y3, Y3                      \ // The length in bits.
	VPCMPGTQ    vectors_sixtyFour(BX), Y3, Y2   \
	VPAND       vectors_lowByte(BX), Y0, Y1     \
	VPCMPEQQ    vectors_minus(BX), Y1, Y1       \
	VPAND       vectors_eight(BX), Y1, Y4       \
	VPSRLVQ     Y4, Y0, Y0                      \ // Drops the sign.
	VPSUBQ      Y4, Y3, Y3                      \
	VPXOR       vectors_zeroDigits(BX), Y0, Y0  \
	VPSUBUSB    vectors_nines(BX), Y0, Y4       \
	VPAND       vectors_lowByte(BX), Y4, Y4     \ // No digit comes first.
	VPOR        Y4, Y2, Y2                      \
	VPCMPEQQ    Y15, Y3, Y4                     \ // It is empty.
	VPOR        Y4, Y2, Y2                      \
	VPSRLQ      $63, Y3, Y4                     \ // It is empty, and a minus sign follows.
	VPOR        Y4, Y2, Y2                      \
	VPAND       vectors_leadingZero(BX), Y0, Y4 \
	VPCMPEQQ    Y15, Y4, Y4                     \
	VPCMPGTQ    vectors_eight(BX), Y3, Y5       \
	VPAND       Y5, Y4, Y4                      \ // A digit follows a first zero.
	VPOR        Y4, Y2, Y2                      \
	VMOVDQU     vectors_sixtyFour(BX), Y4       \
	VPSUBQ      Y3, Y4, Y3                      \
	VPSLLVQ     Y3, Y0, Y0

// DIGITS is eightDigits on each lane of y.
#define DIGITS(y) \
	VPMADDUBSW vectors_tens(BX), y, y        \
	VPMADDWD   vectors_hundreds(BX), y, y    \
	VPSRLQ     $32, y, Y5                    \
	VPMULUDQ   vectors_tenThousand(BX), y, y \
	VPADDQ     Y5, y, y

// FLOAT converts each lane of y, which is below 2^52, by making it the fraction of 2^52.
#define FLOAT(y) \
	VPOR   vectors_twoTo52(BX), y, y \
	VSUBPD vectors_twoTo52(BX), y, y

// STORE writes the four results in Y0, and repeats while all are good and rows remain. It then
// counts the good ones at the front.
#define STORE \
	VMOVDQU   Y0, (DI)(AX*8) \
	VPCMPEQQ  Y15, Y2, Y2    \
	VMOVMSKPD Y2, DX         \
	CMPL      DX, $15        \
	JNE       partly         \
	ADDQ      $4, AX         \
	CMPQ      AX, CX         \
	JB        loop           \
	XORL      DX, DX         \
partly:                      \
	NOTL      DX             \
	BSFL      DX, DX         \
	ADDQ      DX, AX         \
	VZEROUPPER

// func intsAVX2(text *byte, r *run, out *int64, v *vectors, least, greatest int64) int
TEXT ·intsAVX2(SB), NOSPLIT, $0-56
	MOVQ         text+0(FP), SI
	MOVQ         r+8(FP), DX
	START(DX)
	MOVQ         out+16(FP), DI
	MOVQ         v+24(FP), BX
	VPBROADCASTQ least+32(FP), Y6
	VPBROADCASTQ greatest+40(FP), Y7
	VPXOR        Y15, Y15, Y15

loop:
	WORDS
	VPSUBUSB vectors_nines(BX), Y0, Y4 // A byte is no digit.
	VPOR     Y4, Y2, Y2
	DIGITS(Y0)
	VPXOR    Y1, Y0, Y0                // Applies the sign.
	VPSUBQ   Y1, Y0, Y0
	VPCMPGTQ Y0, Y6, Y4                // It is out of range.
	VPCMPGTQ Y7, Y0, Y5
	VPOR     Y4, Y2, Y2
	VPOR     Y5, Y2, Y2
	STORE
	MOVQ     AX, ret+48(FP)
	RET

// func floatsAVX2(text *byte, r *run, out *float64, v *vectors) int
// It does what shortDecimal does.
TEXT ·floatsAVX2(SB), NOSPLIT, $0-40
	MOVQ     text+0(FP), SI
	MOVQ     r+8(FP), DX
	START(DX)
	MOVQ     out+16(FP), DI
	MOVQ     v+24(FP), BX
	VPXOR    Y15, Y15, Y15
	VPCMPEQQ Y14, Y14, Y14 // -1.

loop:
	WORDS
	VPCMPEQB vectors_points(BX), Y0, Y3
	VPANDN   Y0, Y3, Y0                // Makes the point a zero.
	VPSUBUSB vectors_nines(BX), Y0, Y4 // A byte is neither digit nor point.
	VPOR     Y4, Y2, Y2
	VPAND    vectors_units(BX), Y3, Y3 // A digit 1 in place of the point.
	VPADDQ   Y14, Y3, Y6               // The bytes before it.
	VPAND    Y6, Y3, Y4                // There are two points.
	VPOR     Y4, Y2, Y2
	VPSRLQ   $56, Y3, Y4               // The point comes last.
	VPOR     Y4, Y2, Y2
	VPCMPEQQ Y15, Y3, Y7               // All ones if there is no point.
	VPANDN   Y6, Y7, Y6
	VPAND    Y0, Y6, Y6                // The digits before the point move up into its place.
	VPXOR    Y6, Y0, Y0
	VPSLLQ   $8, Y6, Y6
	VPOR     Y6, Y0, Y0
	DIGITS(Y0)
	DIGITS(Y3)                         // Read as a number, that digit 1 is the divisor.
	VPSUBQ   Y7, Y3, Y3
	FLOAT(Y0)
	FLOAT(Y3)
	VDIVPD   Y3, Y0, Y0
	VPSLLQ   $63, Y1, Y1               // Applies the sign.
	VPOR     Y1, Y0, Y0
	STORE
	MOVQ     AX, ret+32(FP)
	RET

// For the 16-bit lanes hh mm ss -- -- ff ff ff: the greatest values, then the weights that give
// two parts of the seconds and two of the microseconds, then the scale of each sum.
DATA clock<>+0(SB)/8, $0x0000003b003b0017
DATA clock<>+8(SB)/8, $0x0063006300630000
DATA clock<>+16(SB)/8, $0x00000001003c0e10
DATA clock<>+24(SB)/8, $0x0001006427100000
DATA clock<>+32(SB)/8, $1000000
DATA clock<>+40(SB)/8, $1
GLOBL clock<>(SB), RODATA|NOPTR, $48

// func timesAVX2(text *byte, r *run, out *int64, p *dayPattern) int
TEXT ·timesAVX2(SB), NOSPLIT, $0-40
	MOVQ         text+0(FP), SI
	MOVQ         r+8(FP), DX
	START(DX)
	MOVQ         out+16(FP), DI
	MOVQ         p+24(FP), BX
	VMOVDQU      dayPattern_text(BX), Y4
	VMOVDQU      dayPattern_limits(BX), Y5
	VMOVDQU      (dayPattern_text+const_clockAt)(BX), X6
	VMOVDQU      dayPattern_order(BX), X7
	VMOVQ        dayPattern_midnight(BX), X8
	MOVWLZX      dayPattern_length(BX), R10
	MOVL         $0x010a, DX
	VMOVD        DX, X9
	VPBROADCASTW X9, X9                      // Weights for a pair of digits.

loop:
	MOVWLZX    Span_start(R8), R11
	MOVWLZX    Span_end(R8), DX
	SUBL       R11, DX
	CMPL       DX, R10
	JNE        done
	VPXOR      (SI)(R11*1), Y4, Y0
	VPSUBUSB   Y5, Y0, Y0
	VPXOR      const_clockAt(SI)(R11*1), X6, X1
	VPSHUFB    X7, X1, X1
	VPMADDUBSW X9, X1, X1
	VPSUBUSW   clock<>+0(SB), X1, X2
	VPOR       Y2, Y0, Y0
	VPTEST     Y0, Y0
	JNZ        done
	VPMADDWD   clock<>+16(SB), X1, X1
	VPSRLQ     $32, X1, X2
	VPADDD     X2, X1, X1
	VPMULUDQ   clock<>+32(SB), X1, X1
	VPSRLDQ    $8, X1, X2
	VPADDQ     X8, X1, X1
	VPADDQ     X2, X1, X1
	VMOVQ      X1, (DI)(AX*8)
	ADDQ       R9, R8
	INCQ       AX
	CMPQ       AX, CX
	JB         loop

done:
	MOVQ AX, ret+32(FP)
	VZEROUPPER
	RET
