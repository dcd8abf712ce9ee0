#include "go_asm.h"
#include "textflag.h"

#define SYS_clone	56
#define SYS_exit	60
#define SYS_arch_prctl	158
#define SYS_futex	202
#define ARCH_SET_FS	0x1002
#define ARCH_GET_FS	0x1003
#define FUTEX_WAIT	0
#define FUTEX_WAKE	1

// R12 holds the handoff throughout.
#define FUTEX(field, op, value) LEAQ field(R12), DI; MOVL $op, SI; MOVL $value, DX; XORL R10, R10; MOVL $SYS_futex, AX; SYSCALL
#define SAVE	MOVQ SP, handoff_sp(R12); MOVQ BP, handoff_fp(R12)
#define RESUME	MOVQ handoff_sp(R12), SP; MOVQ handoff_fp(R12), BP; RET

TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ	flags+0(FP), DI
	MOVQ	h+8(FP), R12
	XORL	SI, SI // no stack: the clone uses none until it resumes
	LEAQ	handoff_alive(R12), R10
	MOVL	$SYS_clone, AX
	SYSCALL
	TESTQ	AX, AX
	JEQ	sleep
	MOVQ	AX, ret+16(FP)
	RET

sleep:
	FUTEX(handoff_ready, FUTEX_WAIT, 0)
	CMPL	handoff_ready(R12), $0
	JEQ	sleep
	MOVL	$ARCH_SET_FS, DI
	MOVQ	handoff_tls(R12), SI
	MOVL	$SYS_arch_prctl, AX
	SYSCALL
	RESUME // returns from enter

TEXT ·enter(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ	h+0(FP), R12
	SAVE
	MOVL	$ARCH_GET_FS, DI
	LEAQ	handoff_tls(R12), SI
	MOVL	$SYS_arch_prctl, AX
	SYSCALL
	MOVL	$1, handoff_ready(R12) // from here on the stack is the clone's
	FUTEX(handoff_ready, FUTEX_WAKE, 1)

sleep:
	FUTEX(handoff_alive, FUTEX_WAIT, 1)
	CMPL	handoff_alive(R12), $0
	JNE	sleep
	RESUME // returns from leave

TEXT ·leave(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ	h+0(FP), R12
	SAVE
	XORL	DI, DI
	MOVL	$SYS_exit, AX
	SYSCALL
	UNDEF
