//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func splitBMI2(keys *cachedKey, text *byte, stops *uint16, fields *cell.Fields, count, at, i int) (newCount, newAt, newI int)
// BX is keys, SI the text, DI the member's first stop, R8 the next field, and R9 at.
TEXT ·splitBMI2(SB), NOSPLIT, $0-80
	MOVQ keys+0(FP), BX
	MOVQ text+8(FP), SI
	MOVQ stops+16(FP), DI
	MOVQ i+48(FP), AX
	LEAQ (DI)(AX*2), DI
	MOVQ fields+24(FP), R8
	MOVQ count+32(FP), AX
	LEAQ (R8)(AX*8), R8
	MOVQ at+40(FP), R9
	MOVQ $const_golden, R14

member:
	MOVWLZX (DI), AX            // The key's opening quote,
	MOVWLZX 2(DI), DX           // and its closing one.
	LEAQ    1(R9), CX
	CMPQ    CX, AX
	JEQ     key
	CMPB    (SI)(CX*1), $' '
	JNE     done
	INCQ    CX
	CMPQ    CX, AX
	JNE     done

key:
	LEAQ    2(DX), R10
	SUBQ    AX, R10             // Its length, with the colon.
	XORL    R11, R11
	MOVL    $8, CX
	SUBQ    R10, CX
	CMOVQLT R11, CX
	SHLL    $3, CX
	SHLXQ   CX, (SI)(AX*1), R11 // keyWords. It may read the window just before the text.
	SHRXQ   CX, -6(SI)(DX*1), R12
	MOVQ    R11, R13            // home.
	SHRQ    $7, R13
	ADDQ    R12, R13
	IMULQ   R14, R13
	SHRQ    $(64-const_cacheBits), R13
	IMUL3Q  $cachedKey__size, R13, R13
	XORQ    cachedKey_head(BX)(R13*1), R11
	XORQ    cachedKey_tail(BX)(R13*1), R12
	ORQ     R11, R12
	JNZ     done
	CMPW    cachedKey_short(BX)(R13*1), R10
	JNE     done
	MOVWLZX cachedKey_slot(BX)(R13*1), CX
	MOVL    CX, 4(R8)

	LEAQ    2(DX), AX           // Where the value starts.
	MOVBLZX (SI)(AX*1), R10
	CMPL    R10, $' '
	JNE     value
	INCQ    AX
	MOVBLZX (SI)(AX*1), R10
	CMPL    R10, $' '
	JEQ     done

value:
	MOVL    R10, CX
	ORL     $0x20, CX
	CMPL    CX, $'{'
	JEQ     done

	// AX, R11, R12, R13 and DX are set for a token: its start, the byte after it, its end with its
	// kind, the next member's stop, and the last closing quote. A string then replaces them.
	MOVWLZX 4(DI), R11
	XORL    CX, CX
	CMPB    -1(SI)(R11*1), $' '
	SETEQ   CX
	SUBQ    CX, R11
	DECQ    R11
	LEAL    const_tokenBits(R11), R12
	LEAQ    4(DI), R13
	MOVWLZX 6(DI), CX
	CMPL    R10, $'"'
	CMOVQEQ CX, DX
	LEAQ    8(DI), R10
	CMOVQEQ R10, R13
	LEAQ    1(CX), R10
	CMOVQEQ R10, R11
	LEAL    const_textBits(CX), R10
	CMOVQEQ R10, R12
	LEAQ    1(AX), R10
	CMOVQEQ R10, AX
	CMPB    (SI)(DX*1), $'"'
	JNE     done
	MOVW    AX, (R8)
	MOVW    R12, 2(R8)
	MOVBLZX (SI)(R11*1), CX
	CMPL    CX, $','
	JEQ     accept
	CMPL    CX, $'}'
	JNE     done

accept:
	MOVQ R11, R9
	MOVQ R13, DI
	ADDQ $8, R8
	CMPL CX, $','
	JEQ  member

done:
	SUBQ fields+24(FP), R8
	SHRQ $3, R8
	MOVQ R8, newCount+56(FP)
	MOVQ R9, newAt+64(FP)
	SUBQ stops+16(FP), DI
	SHRQ $1, DI
	MOVQ DI, newI+72(FP)
	RET
