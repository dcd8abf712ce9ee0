#include "textflag.h"

// func run(flags, steps, count uintptr) int
//
// The child runs on the parent's stack, and so never touches it.
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-32
	MOVD	flags+0(FP), R0
	MOVD	steps+8(FP), R9
	MOVD	count+16(FP), R10
	MOVD	$0, R1
	MOVD	$0, R2
	MOVD	$0, R3
	MOVD	$0, R4
	MOVD	$220, R8 // clone
	SVC
	CBZ	R0, next
	MOVD	R0, ret+24(FP)
	RET

next:
	MOVD	0(R9), R8
	MOVD	8(R9), R0
	MOVD	16(R9), R1
	MOVD	24(R9), R2
	MOVD	32(R9), R3
	MOVD	40(R9), R4
	MOVD	48(R9), R5
	SVC
	MOVD	R0, 56(R9)
	TBNZ	$63, R0, exit
	ADD	$64, R9
	SUB	$1, R10
	CBNZ	R10, next

exit:
	MOVD	$127, R0
	MOVD	$94, R8 // exit_group
	SVC
	B	exit
