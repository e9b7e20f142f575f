"""Sharing a kernel among threads.

The caller publishes a job of a few tasks and starts on them itself. Helpers claim whichever tasks are
still free. So the caller never waits for a helper that has not begun, and a missing one (on a busy machine,
or after `fork`) costs nothing. Tasks write apart from each other, so results do not depend on who ran them.

Helpers are Python threads that sit in native code. They end when there has been no job for a moment.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading

from tinygrad_nn.compiler.llvm import machine

MOST_THREADS = 16
_TASKS_FOR_A_THREAD = 4

# A job is one word: a serial number, then a byte for the threads and a byte for the tasks. A task is claimed
# by raising its claim to that word, so a helper that is late finds all of an old job's tasks taken.
# Each claim has a cache line of its own, which also says when the task is done.
_TEXT = """
%Job = type {{ i64, ptr, ptr, i64 }}
%Task = type {{ i64, i64, [14 x i64] }}
@job = internal global %Job zeroinitializer, align 128
@tasks = internal global [{most_tasks} x %Task] zeroinitializer, align 128
@busy = global [16 x i64] zeroinitializer, align 128
@yield = global ptr null, align 128
declare i64 @llvm.umin.i64(i64, i64)
{pause_declaration}

define internal void @work(i64 %job, i64 %thread) nounwind {{
entry:
  %count = and i64 %job, 255
  %high = lshr i64 %job, 8
  %threads = and i64 %high, 255
  %scaled = mul i64 %thread, %count
  %first = udiv i64 %scaled, %threads
  %invited = icmp ult i64 %thread, %threads
  br i1 %invited, label %look, label %end
look:
  %turn = phi i64 [0, %entry], [%next, %pass]
  %ahead = add i64 %first, %turn
  %task = urem i64 %ahead, %count
  %claim = getelementptr %Task, ptr @tasks, i64 %task
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %free = icmp ult i64 %seen, %job
  br i1 %free, label %try, label %pass
try:
  %before = atomicrmw umax ptr %claim, i64 %job acq_rel
  %won = icmp ult i64 %before, %job
  br i1 %won, label %run, label %pass
run:
  %function = load ptr, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  %pointers = load ptr, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  %tiles = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  %low = mul i64 %task, %tiles
  %up = add i64 %low, %tiles
  %begin = udiv i64 %low, %count
  %stop = udiv i64 %up, %count
  call void %function(ptr %pointers, i64 %begin, i64 %stop, i64 %thread)
  %done = getelementptr %Task, ptr %claim, i64 0, i32 1
  store atomic i64 %job, ptr %done release, align 8
  br label %pass
pass:
  %next = add i64 %turn, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %look, label %end
end:
  ret void
}}

; Spin at first, then let whoever else wants this core have it.
define internal void @idle(i64 %turns) nounwind {{
  {pause}
  %phase = and i64 %turns, 127
  %long = icmp eq i64 %phase, 127
  br i1 %long, label %give, label %end
give:
  %function = load ptr, ptr @yield
  call i32 %function()
  br label %end
end:
  ret void
}}

define void @share(ptr %function, ptr %pointers, i64 %tiles, i64 %most, i64 %threads) nounwind {{
entry:
  %several = icmp ugt i64 %threads, 1
  br i1 %several, label %ask, label %alone
ask:
  %taken = atomicrmw xchg ptr @busy, i64 1 acquire
  %mine = icmp eq i64 %taken, 0
  br i1 %mine, label %publish, label %alone
alone:
  call void %function(ptr %pointers, i64 0, i64 %tiles, i64 0)
  ret void
publish:
  store ptr %function, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  store ptr %pointers, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  store i64 %tiles, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  %wanted = mul i64 %threads, {tasks_for_a_thread}
  %capped = call i64 @llvm.umin.i64(i64 %wanted, i64 %most)
  %odd = urem i64 %capped, %threads
  %even = sub i64 %capped, %odd
  %few = icmp eq i64 %even, 0
  %count = select i1 %few, i64 %capped, i64 %even
  %old = load atomic i64, ptr @job monotonic, align 8
  %filled = or i64 %old, 65535
  %serial = add i64 %filled, 1
  %high = shl i64 %threads, 8
  %fields = or i64 %high, %count
  %job = or i64 %serial, %fields
  store atomic i64 %job, ptr @job release, align 8
  call void @work(i64 %job, i64 0)
  br label %wait
wait:
  %task = phi i64 [0, %publish], [%task, %stay], [%next, %pass]
  %turns = phi i64 [0, %publish], [%later, %stay], [0, %pass]
  %done = getelementptr %Task, ptr @tasks, i64 %task, i32 1
  %seen = load atomic i64, ptr %done acquire, align 8
  %finished = icmp eq i64 %seen, %job
  br i1 %finished, label %pass, label %stay
stay:
  call void @idle(i64 %turns)
  %later = add i64 %turns, 1
  br label %wait
pass:
  %next = add i64 %task, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %wait, label %end
end:
  store atomic i64 0, ptr @busy release, align 8
  ret void
}}

define void @help(i64 %thread) nounwind {{
entry:
  br label %watch
watch:
  %last = phi i64 [0, %entry], [%job, %join], [%last, %stay]
  %turns = phi i64 [0, %entry], [0, %join], [%later, %stay]
  %job = load atomic i64, ptr @job acquire, align 8
  %new = icmp ne i64 %job, %last
  br i1 %new, label %join, label %stay
join:
  call void @work(i64 %job, i64 %thread)
  br label %watch
stay:
  call void @idle(i64 %turns)
  %later = add i64 %turns, 1
  %patient = icmp ult i64 %later, {patience}
  br i1 %patient, label %watch, label %end
end:
  ret void
}}
"""


class Pool:
    def __init__(self) -> None:
        target = machine.host()
        x86 = target.triple.startswith("x86")
        text = _TEXT.format(
            most_tasks=MOST_THREADS * _TASKS_FOR_A_THREAD,
            tasks_for_a_thread=_TASKS_FOR_A_THREAD,
            patience=100_000,
            pause_declaration="declare void @llvm.x86.sse2.pause()" * x86,
            pause="call void @llvm.x86.sse2.pause()" * x86,
        )
        library = machine.load(text, target, "share", "help", "busy", "yield")
        self.share: int = library["share"]
        self._help = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library["help"])
        self._busy = ctypes.c_int64.from_address(library["busy"])
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        ctypes.c_void_p.from_address(library["yield"]).value = ctypes.cast(give_way, ctypes.c_void_p).value
        library.detach()  # never unloaded, since helpers may still be inside it when Python exits
        self._running: dict[int, object] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._running.clear()
        self._busy.value = 0

    def wake(self, threads: int) -> None:
        """See to it that helpers 1 to `threads` − 1 are there."""
        for number in range(1, threads):
            token = object()
            if self._running.setdefault(number, token) is token:
                arguments = (number, _other_cores())
                threading.Thread(
                    target=self._serve, args=arguments, name="tinygrad_nn helper", daemon=True
                ).start()

    def _serve(self, number: int, cores: set[int]) -> None:
        try:
            if sys.platform == "linux" and cores:
                os.sched_setaffinity(0, cores)
            self._help(number)
        finally:
            del self._running[number]


def _other_cores() -> set[int]:
    """Linux may start a helper on its caller's core, where it is of no use, and be slow to move it."""
    return os.sched_getaffinity(0) - {ctypes.CDLL(None).sched_getcpu()} if sys.platform == "linux" else set()


pool = functools.cache(Pool)
