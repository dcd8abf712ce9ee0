#include "go_asm.h"
#include "textflag.h"

#define SYS_exit	93
#define SYS_futex	98
#define SYS_clone	220
#define FUTEX_WAIT	0
#define FUTEX_WAKE	1

// R9 holds the handoff throughout.
#define FUTEX(field, op, value) ADD $field, R9, R0; MOVD $op, R1; MOVD $value, R2; MOVD $0, R3; MOVD $SYS_futex, R8; SVC
#define SAVE	MOVD RSP, R0; MOVD R0, handoff_sp(R9); MOVD R29, handoff_fp(R9); MOVD R30, handoff_lr(R9); MOVD g, handoff_g(R9)
#define RESUME	MOVD handoff_sp(R9), R0; MOVD R0, RSP; MOVD handoff_fp(R9), R29; MOVD handoff_lr(R9), R30; MOVD handoff_g(R9), g; RET

TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-24
	MOVD	flags+0(FP), R0
	MOVD	h+8(FP), R9
	MOVD	$0, R1 // no stack: the clone uses none until it resumes
	ADD	$handoff_alive, R9, R4
	MOVD	$SYS_clone, R8
	SVC
	CBZ	R0, sleep
	MOVD	R0, ret+16(FP)
	RET

sleep:
	FUTEX(handoff_ready, FUTEX_WAIT, 0)
	ADD	$handoff_ready, R9, R0
	LDARW	(R0), R0
	CBZ	R0, sleep
	MOVD	handoff_tls(R9), R0
	MSR	R0, TPIDR_EL0
	RESUME // returns from enter

TEXT ·enter(SB), NOSPLIT|NOFRAME, $0-8
	MOVD	h+0(FP), R9
	SAVE
	MRS	TPIDR_EL0, R0
	MOVD	R0, handoff_tls(R9)
	ADD	$handoff_ready, R9, R0
	MOVD	$1, R1
	STLRW	R1, (R0) // from here on the stack is the clone's
	FUTEX(handoff_ready, FUTEX_WAKE, 1)

sleep:
	FUTEX(handoff_alive, FUTEX_WAIT, 1)
	ADD	$handoff_alive, R9, R0
	LDARW	(R0), R0
	CBNZ	R0, sleep
	RESUME // returns from leave

TEXT ·leave(SB), NOSPLIT|NOFRAME, $0-8
	MOVD	h+0(FP), R9
	SAVE
	DMB	$0xb // the sleeping thread must see the saved registers before it sees alive cleared
	MOVD	$0, R0
	MOVD	$SYS_exit, R8
	SVC
	UNDEF
