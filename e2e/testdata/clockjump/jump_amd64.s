#include "textflag.h"

GLOBL kernelClock<>(SB), NOPTR, $8

// Called as C's clock_gettime: the clock in DI, the result at SI.
TEXT shiftedClock<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ DI
	PUSHQ SI
	PUSHQ SI // keeps the stack aligned
	MOVQ  kernelClock<>(SB), AX
	CALL  AX
	POPQ  SI
	POPQ  SI
	POPQ  DI
	TESTL DI, DI // 0 is CLOCK_REALTIME
	JNE   done
	MOVQ  ·wallClockOffset(SB), DI
	ADDQ  DI, (SI)

done:
	RET

TEXT ·hookClock(SB), NOSPLIT, $0
	MOVQ runtime·vdsoClockgettimeSym(SB), AX
	MOVQ AX, kernelClock<>(SB)
	LEAQ shiftedClock<>(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET
