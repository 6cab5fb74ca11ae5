"""Stopping calls on Ctrl-C.

Python only notes a signal, and acts on it when the call has returned. So a native handler counts
each SIGINT and passes it on, and kernels read the count in their loops. A call that stops gives an
error in place of its results. One that is about to finish may do so.

The handler is installed only while Ctrl-C means `KeyboardInterrupt`, and `signal.signal` removes
it. So a program with a handler of its own keeps its calls whole.
"""

import atexit
import ctypes
import signal

EXPORTS = ("interrupts", "listen", "must_stop", "next_handler", "on_interrupt", "set_interrupt")

SOURCE = """
declare i32 @clock_gettime(i32, ptr)
declare i32 @sigaction(i32, ptr, ptr)

@jvec_interrupts = global i64 0  ; how many there have been
@jvec_next_handler = global ptr null  ; the one that ours replaced
@jvec_set_interrupt = global ptr null  ; Python's PyErr_SetInterrupt
@jvec_listen = global ptr null  ; `Listener.listen`; null once Python is exiting
@is_handling = internal global i64 0

; What one call knows of interrupts. Its threads share it.
%Watch = type {
  i64,  ; 0 @jvec_interrupts when the call began
  i64,  ; 1 when to stop, in ns; 0 until there is an interrupt
  i64   ; 2 whether any thread has stopped
}

; Another library's handler may call ours in turn. Then only Python is left to tell.
define void @jvec_on_interrupt(i32 %signal, ptr %info, ptr %context) {
  atomicrmw add ptr @jvec_interrupts, i64 1 seq_cst
  %depth = atomicrmw add ptr @is_handling, i64 1 seq_cst
  %is_first = icmp eq i64 %depth, 0
  %handler.p = select i1 %is_first, ptr @jvec_next_handler, ptr @jvec_set_interrupt
  %handler = load ptr, ptr %handler.p
  call void %handler(i32 %signal, ptr %info, ptr %context)
  atomicrmw sub ptr @is_handling, i64 1 seq_cst
  ret void
}

; Ask Python to install the handler, unless it is in place.
define internal void @listen_if(i1 %is_wanted) {
start:
  %action = alloca [32 x ptr]  ; a struct sigaction, which begins with the handler
  br i1 %is_wanted, label %look, label %leave
look:
  call i32 @sigaction(i32 2, ptr null, ptr %action)  ; SIGINT
  %handler = load ptr, ptr %action
  %listen = load atomic ptr, ptr @jvec_listen seq_cst, align 8
  %is_missing = icmp ne ptr %handler, @jvec_on_interrupt
  %can_ask = icmp ne ptr %listen, null
  %asks = and i1 %is_missing, %can_ask
  br i1 %asks, label %ask, label %leave
ask:
  call void %listen()
  br label %leave
leave:
  ret void
}

define internal void @begin_watch(ptr %watch) {
  %count = load atomic i64, ptr @jvec_interrupts monotonic, align 8
  %value = insertvalue %Watch zeroinitializer, i64 %count, 0
  store %Watch %value, ptr %watch
  ret void
}

; Kernels ask this once there has been an interrupt. They may go on for a quarter of a second.
define zeroext i1 @jvec_must_stop(ptr %watch) {
  %time.p = alloca { i64, i64 }
  call i32 @clock_gettime(i32 0, ptr %time.p)  ; CLOCK_REALTIME, which has one number everywhere
  %time = load { i64, i64 }, ptr %time.p
  %seconds = extractvalue { i64, i64 } %time, 0
  %rest = extractvalue { i64, i64 } %time, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  %soon = add i64 %now, 250000000
  %deadline.p = getelementptr %Watch, ptr %watch, i32 0, i32 1
  cmpxchg ptr %deadline.p, i64 0, i64 %soon seq_cst seq_cst
  %deadline = load atomic i64, ptr %deadline.p seq_cst, align 8
  %is_late = icmp sge i64 %now, %deadline
  %late = zext i1 %is_late to i64
  %stopped.p = getelementptr %Watch, ptr %watch, i32 0, i32 2
  atomicrmw or ptr %stopped.p, i64 %late seq_cst
  %must_stop = call i1 @was_stopped(ptr %watch)
  ret i1 %must_stop
}

define internal i1 @was_stopped(ptr %watch) {
  %stopped.p = getelementptr %Watch, ptr %watch, i32 0, i32 2
  %stopped = load atomic i64, ptr %stopped.p seq_cst, align 8
  %was_stopped = trunc i64 %stopped to i1
  ret i1 %was_stopped
}
"""


class Listener:
    """`addresses` are those of the runtime's `EXPORTS`."""

    def __init__(self, addresses: dict[str, int]) -> None:
        self._handler = addresses["jvec_on_interrupt"]
        self._next_handler, set_interrupt, listen = (
            ctypes.c_void_p.from_address(addresses[f"jvec_{name}"])
            for name in ("next_handler", "set_interrupt", "listen")
        )
        self._sigaction = ctypes.PyDLL(None).sigaction
        self._callback = ctypes.CFUNCTYPE(None)(self.listen)
        listen.value = ctypes.cast(self._callback, ctypes.c_void_p).value
        set_interrupt.value = ctypes.cast(
            ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p
        ).value
        atexit.register(setattr, listen, "value", None)

    def listen(self) -> None:
        """Install the handler. A long call asks again: a notebook removes it before each cell."""
        action = (ctypes.c_size_t * 32)()  # a struct sigaction, which begins with the handler
        self._sigaction(signal.SIGINT, None, action)
        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_default and action[0] not in (signal.SIG_DFL, signal.SIG_IGN, self._handler):
            self._next_handler.value, action[0] = action[0], self._handler
            self._sigaction(signal.SIGINT, action, None)
