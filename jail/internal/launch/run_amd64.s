#include "textflag.h"

// func run(flags, steps, count uintptr) int
//
// The child runs on the parent's stack, and so never touches it.
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ	flags+0(FP), DI
	MOVQ	steps+8(FP), R12
	MOVQ	count+16(FP), R13
	XORL	SI, SI
	XORL	DX, DX
	XORL	R10, R10
	XORL	R8, R8
	MOVL	$56, AX // clone
	SYSCALL
	TESTQ	AX, AX
	JEQ	next
	MOVQ	AX, ret+24(FP)
	RET

next:
	MOVQ	0(R12), AX
	MOVQ	8(R12), DI
	MOVQ	16(R12), SI
	MOVQ	24(R12), DX
	MOVQ	32(R12), R10
	MOVQ	40(R12), R8
	MOVQ	48(R12), R9
	SYSCALL
	MOVQ	AX, 56(R12)
	TESTQ	AX, AX
	JMI	exit
	ADDQ	$64, R12
	DECQ	R13
	JNE	next

exit:
	MOVL	$127, DI
	MOVL	$231, AX // exit_group
	SYSCALL
	JMP	exit
