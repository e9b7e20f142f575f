"""The native loop that runs a compiled step on batch after batch, for epoch after epoch."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from tinygrad_nn.compiler.llvm import machine
from tinygrad_nn.compiler.llvm.module import Header


class Stream(ctypes.Structure):
    """Rows of `source` for each step. The table's `entry` is pointed at them, or at their copy in `batch`."""

    _fields_ = (
        ("source", ctypes.c_void_p),
        ("batch", ctypes.c_void_p),
        ("row_bytes", ctypes.c_int64),
        ("entry", ctypes.c_void_p),
    )


class Stage(ctypes.Structure):
    """A step for batches of one size. It leaves a float64 at `loss`."""

    _fields_ = (
        ("step", ctypes.c_void_p),
        ("table", ctypes.c_void_p),
        ("loss", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("streams", ctypes.POINTER(Stream)),
        ("stream_count", ctypes.c_int64),
        ("tasks", ctypes.c_int64),  # for the threads that copy the batch
    )


# stages[0] does `full` batches of each epoch, and stages[1] the rest if `batches` is one more.
# The result is the number of steps made, or its complement if the next one raised.
_TEXT = """
%Stream = type {{ ptr, ptr, i64, ptr }}
%Stage = type {{ ptr, ptr, ptr, i64, ptr, i64, i64 }}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare i64 @llvm.umin.i64(i64, i64)
declare double @llvm.fabs.f64(double)

; Have so many bytes from the start of a row fetched from memory, a step before they are needed.
define internal void @fetch(ptr %source, i64 %row, i64 %bytes, i64 %length, i64 %most) alwaysinline {{
entry:
  %offset = mul i64 %row, %bytes
  %start = getelementptr i8, ptr %source, i64 %offset
  %end = call i64 @llvm.umin.i64(i64 %length, i64 %most)
  br label %line
line:
  %k = phi i64 [0, %entry], [%k.1, %line]
  %at = getelementptr i8, ptr %start, i64 %k
  call void @llvm.prefetch.p0(ptr %at, i32 0, i32 2, i32 1)
  %k.1 = add i64 %k, 64
  %more = icmp ult i64 %k.1, %end
  br i1 %more, label %line, label %done
done:
  ret void
}}

; Copy rows %begin to %end of a batch. `%job` holds the stage, the rows' numbers, and those of the next batch.
define internal void @gather(ptr %job, i64 %begin, i64 %end, i64 %thread) nounwind alwaysinline {{
entry:
  %parts = load {{ ptr, ptr, ptr }}, ptr %job
  %stage.at = extractvalue {{ ptr, ptr, ptr }} %parts, 0
  %picks = extractvalue {{ ptr, ptr, ptr }} %parts, 1
  %coming = extractvalue {{ ptr, ptr, ptr }} %parts, 2
  %stage = load %Stage, ptr %stage.at
  %streams = extractvalue %Stage %stage, 4
  %stream.count = extractvalue %Stage %stage, 5
  br label %stream
stream:
  %s = phi i64 [0, %entry], [%s.1, %streamed]
  %stream.at = getelementptr %Stream, ptr %streams, i64 %s
  %fields = load %Stream, ptr %stream.at
  %source = extractvalue %Stream %fields, 0
  %into = extractvalue %Stream %fields, 1
  %bytes = extractvalue %Stream %fields, 2
  br label %row
row:
  %r = phi i64 [%begin, %stream], [%r.1, %row]
  %pick.at = getelementptr i64, ptr %picks, i64 %r
  %pick = load i64, ptr %pick.at
  %from.offset = mul i64 %pick, %bytes
  %from = getelementptr i8, ptr %source, i64 %from.offset
  %to.offset = mul i64 %r, %bytes
  %to = getelementptr i8, ptr %into, i64 %to.offset
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  %later.at = getelementptr i64, ptr %coming, i64 %r
  %later = load i64, ptr %later.at
  call void @fetch(ptr %source, i64 %later, i64 %bytes, i64 %bytes, i64 256)
  %r.1 = add i64 %r, 1
  %more.rows = icmp ult i64 %r.1, %end
  br i1 %more.rows, label %row, label %streamed
streamed:
  %s.1 = add i64 %s, 1
  %more.streams = icmp ult i64 %s.1, %stream.count
  br i1 %more.streams, label %stream, label %done
done:
  ret void
}}

define i64 @drive(ptr %stages, i64 %full, i64 %batches, ptr %orders, i64 %order_bytes, ptr %losses,
                  i64 %start, i64 %steps, double %target) nounwind {{
entry:
  %job = alloca {{ ptr, ptr, ptr }}
  %epoch.0 = udiv i64 %start, %batches
  %batch.0 = urem i64 %start, %batches
  %first = load %Stage, ptr %stages
  %size = extractvalue %Stage %first, 3
  br label %step
step:
  %made = phi i64 [0, %entry], [%made.1, %next]
  %epoch = phi i64 [%epoch.0, %entry], [%epoch.1, %next]
  %batch = phi i64 [%batch.0, %entry], [%batch.2, %next]
  %short = icmp uge i64 %batch, %full
  %which = zext i1 %short to i64
  %stage.at = getelementptr %Stage, ptr %stages, i64 %which
  %stage = load %Stage, ptr %stage.at
  %rows = extractvalue %Stage %stage, 3
  %order.offset = mul i64 %epoch, %order_bytes
  %order = getelementptr i8, ptr %orders, i64 %order.offset
  %done = mul i64 %batch, %size
  %picks = getelementptr i64, ptr %order, i64 %done
  %following = add i64 %batch, 1
  %is.full = icmp ult i64 %following, %full
  %skip = select i1 %is.full, i64 %size, i64 0
  %coming = getelementptr i64, ptr %picks, i64 %skip
  %job.0 = insertvalue {{ ptr, ptr, ptr }} poison, ptr %stage.at, 0
  %job.1 = insertvalue {{ ptr, ptr, ptr }} %job.0, ptr %picks, 1
  %job.2 = insertvalue {{ ptr, ptr, ptr }} %job.1, ptr %coming, 2
  store {{ ptr, ptr, ptr }} %job.2, ptr %job
  %table = extractvalue %Stage %stage, 1
  %tasks = extractvalue %Stage %stage, 6
  %pick.0 = load i64, ptr %picks
  br label %compare
compare:  ; rows that follow one another are read where they lie
  %r = phi i64 [0, %step], [%r.1, %compare]
  %pick.at = getelementptr i64, ptr %picks, i64 %r
  %pick = load i64, ptr %pick.at
  %expected = add i64 %pick.0, %r
  %in.order = icmp eq i64 %pick, %expected
  %r.1 = add i64 %r, 1
  %more.rows = icmp ult i64 %r.1, %rows
  %go.on = and i1 %in.order, %more.rows
  br i1 %go.on, label %compare, label %compared
compared:
  %streams = extractvalue %Stage %stage, 4
  %stream.count = extractvalue %Stage %stage, 5
  br label %point
point:
  %s = phi i64 [0, %compared], [%s.1, %point]
  %stream.at = getelementptr %Stream, ptr %streams, i64 %s
  %fields = load %Stream, ptr %stream.at
  %source = extractvalue %Stream %fields, 0
  %copy = extractvalue %Stream %fields, 1
  %bytes = extractvalue %Stream %fields, 2
  %entry.at = extractvalue %Stream %fields, 3
  %offset = mul i64 %pick.0, %bytes
  %original = getelementptr i8, ptr %source, i64 %offset
  %where = select i1 %in.order, ptr %original, ptr %copy
  store ptr %where, ptr %entry.at
  %later = load i64, ptr %coming
  %all = mul i64 %rows, %bytes
  %length = select i1 %in.order, i64 %all, i64 0
  call void @fetch(ptr %source, i64 %later, i64 %bytes, i64 %length, i64 16384)
  %s.1 = add i64 %s, 1
  %more.streams = icmp ult i64 %s.1, %stream.count
  br i1 %more.streams, label %point, label %pointed
pointed:
  br i1 %in.order, label %run, label %scattered
scattered:
  %several = icmp ugt i64 %tasks, 1
  br i1 %several, label %together, label %alone
together:
  %share.at = getelementptr ptr, ptr %table, i64 {share}
  %share = load ptr, ptr %share.at
  %threads.at = getelementptr i64, ptr %table, i64 {threads}
  %threads = load i64, ptr %threads.at
  call void %share(ptr @gather, ptr %job, i64 %rows, i64 %tasks, i64 %threads)
  br label %run
alone:
  call void @gather(ptr %job, i64 0, i64 %rows, i64 0)
  br label %run
run:
  %function = extractvalue %Stage %stage, 0
  %status = call i32 %function(ptr %table)
  %ok = icmp eq i32 %status, 1
  br i1 %ok, label %next, label %raised
raised:
  %complement = xor i64 %made, -1
  ret i64 %complement
next:
  %loss.at = extractvalue %Stage %stage, 2
  %loss = load double, ptr %loss.at
  %total.at = getelementptr double, ptr %losses, i64 %epoch
  %earlier = load double, ptr %total.at
  %total = fadd double %earlier, %loss
  store double %total, ptr %total.at
  %made.1 = add i64 %made, 1
  %batch.1 = add i64 %batch, 1
  %ended = icmp eq i64 %batch.1, %batches
  %batch.2 = select i1 %ended, i64 0, i64 %batch.1
  %carry = zext i1 %ended to i64
  %epoch.1 = add i64 %epoch, %carry
  %magnitude = call double @llvm.fabs.f64(double %loss)
  %finite = fcmp olt double %magnitude, 0x7FF0000000000000
  %low = fcmp ole double %total, %target
  %reached = and i1 %ended, %low
  %unfinished = icmp ult i64 %made.1, %steps
  %sound = and i1 %unfinished, %finite
  %again = select i1 %reached, i1 false, i1 %sound
  br i1 %again, label %step, label %end
end:
  ret i64 %made.1
}}
"""


@functools.cache
def driver() -> Any:
    text = _TEXT.format(share=int(Header.SHARE), threads=int(Header.THREADS_FOR_SMALL))
    library = machine.load(text, machine.host(), "drive")
    number, address = ctypes.c_int64, ctypes.c_void_p
    signature = (address, number, number, address, number, address, number, number, ctypes.c_double)
    function = ctypes.CFUNCTYPE(number, *signature)(library["drive"])
    library.detach()
    return function
