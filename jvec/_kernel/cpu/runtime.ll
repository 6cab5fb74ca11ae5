; What every kernel on a CPU shares: threads, the registry of loaded code, and the handlers that
; XLA calls. It is written in LLVM's IR so that users need no C compiler.
; `runtime.py` adds the copies between rows and lanes, and @flush_denormals, and
; `interrupts.py` adds %Watch and its functions.

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @mincore(ptr, i64, ptr)
declare i32 @sched_yield()

; One loaded kernel. Python owns the list, and unloads code that no executable uses.
%Entry = type {
  ptr,  ; 0 the next entry
  i64,  ; 1 a hash of the code; 0 if the entry is free
  i64,  ; 2 executables that use it
  ptr,  ; 3 run(buffers, scratch, watch, first, end, worlds, length, group)
  ptr   ; 4 populate(buffers, rows, part, parts)
}
@jvec_entries = global ptr null
@jvec_type_id = global i64 0
@jvec_is_linux = global i8 0
@traits = private constant i32 0

; The one attribute of a call: `Launch` in launch.py.
%Launch = type {
  i64,  ; 0 the kernel's hash
  i64,  ; 1 worlds
  i64,  ; 2 steps
  i64,  ; 3 worlds in a group
  i64,  ; 4 worlds in a job
  i64,  ; 5 threads
  i64,  ; 6 bytes of scratch for each
  i64   ; 7 whether it may take long
}

; One call. It is on the heap, as a busy pool may start a helper after the call has returned.
%Work = type {
  i64,       ; 0 threads that still refer to this
  i64,       ; 1 jobs claimed
  i64,       ; 2 jobs finished
  i64,       ; 3 jobs: one for each thread to map pages, and then those of worlds
  ptr,       ; 4 the entry
  %Launch,   ; 5
  %Watch,    ; 6
  [0 x ptr]  ; 7 the buffers
}

; ---- Running ----

; Run worlds on this thread. Like XLA, it takes denormal numbers for zero.
define internal void @run_worlds(ptr %entry, ptr %launch, ptr %buffers, ptr %scratch, ptr %watch, i64 %first, i64 %end) {
  %run.p = getelementptr %Entry, ptr %entry, i32 0, i32 3
  %run = load ptr, ptr %run.p
  %l = load %Launch, ptr %launch
  %worlds = extractvalue %Launch %l, 1
  %length = extractvalue %Launch %l, 2
  %group = extractvalue %Launch %l, 3
  %past = getelementptr i8, ptr %scratch, i64 63
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -64)
  %mode = call i64 @flush_denormals()
  call void %run(ptr %buffers, ptr %aligned, ptr %watch, i64 %first, i64 %end, i64 %worlds, i64 %length, i64 %group)
  call void @restore_mode(i64 %mode)
  ret void
}

; A whole call on this thread, without XLA. True if it was interrupted.
define zeroext i1 @jvec_run(ptr %entry, ptr %launch, ptr %buffers, ptr %scratch, i64 %worlds) {
  %watch = alloca %Watch
  call void @begin_watch(ptr %watch)
  call void @run_worlds(ptr %entry, ptr %launch, ptr %buffers, ptr %scratch, ptr %watch, i64 0, i64 %worlds)
  %was_stopped = call i1 @was_stopped(ptr %watch)
  ret i1 %was_stopped
}

; Do jobs until none is left. False if there was no memory to do any.
define internal i1 @take_jobs(ptr %work) {
start:
  %claimed.p = getelementptr %Work, ptr %work, i32 0, i32 1
  %finished.p = getelementptr %Work, ptr %work, i32 0, i32 2
  %jobs.p = getelementptr %Work, ptr %work, i32 0, i32 3
  %entry.p = getelementptr %Work, ptr %work, i32 0, i32 4
  %launch = getelementptr %Work, ptr %work, i32 0, i32 5
  %watch = getelementptr %Work, ptr %work, i32 0, i32 6
  %buffers = getelementptr %Work, ptr %work, i32 0, i32 7
  %jobs = load i64, ptr %jobs.p
  %entry = load ptr, ptr %entry.p
  %l = load %Launch, ptr %launch
  %worlds = extractvalue %Launch %l, 1
  %length = extractvalue %Launch %l, 2
  %share = extractvalue %Launch %l, 4
  %threads = extractvalue %Launch %l, 5
  %bytes = extractvalue %Launch %l, 6
  %scratch = call ptr @malloc(i64 %bytes)
  %has_memory = icmp ne ptr %scratch, null
  br i1 %has_memory, label %claim, label %leave
claim:
  %job = atomicrmw add ptr %claimed.p, i64 1 seq_cst
  %exists = icmp slt i64 %job, %jobs
  br i1 %exists, label %choose, label %leave
choose:
  %is_pages = icmp slt i64 %job, %threads
  br i1 %is_pages, label %pages, label %compute
pages:
  %populate.p = getelementptr %Entry, ptr %entry, i32 0, i32 4
  %populate = load ptr, ptr %populate.p
  %rows = mul i64 %worlds, %length
  call void %populate(ptr %buffers, i64 %rows, i64 %job, i64 %threads)
  br label %report
compute:
  %index = sub i64 %job, %threads
  %first = mul i64 %index, %share
  %after = add i64 %first, %share
  %end = call i64 @llvm.smin.i64(i64 %after, i64 %worlds)
  call void @run_worlds(ptr %entry, ptr %launch, ptr %buffers, ptr %scratch, ptr %watch, i64 %first, i64 %end)
  br label %report
report:
  atomicrmw add ptr %finished.p, i64 1 seq_cst
  br label %claim
leave:
  call void @free(ptr %scratch)
  ret i1 %has_memory
}

define internal void @let_go(ptr %work) {
  %before = atomicrmw sub ptr %work, i64 1 seq_cst
  %is_last = icmp eq i64 %before, 1
  %doomed = select i1 %is_last, ptr %work, ptr null
  call void @free(ptr %doomed)
  ret void
}

define internal void @help(ptr %work) {
  call i1 @take_jobs(ptr %work)
  call void @let_go(ptr %work)
  ret void
}

; Page faults on a fresh output can cost more than the work, so map one share of it in a single
; call. If the outputs `%total` 20 MB, the allocator seldom reuses memory, and huge pages pay too.
; Below that they cost time. It is only advice, and changes no data.
define void @jvec_populate(ptr %data, i64 %bytes, i64 %total, i64 %part, i64 %parts) {
start:
  %residence = alloca [16 x i8]
  %flag = load i8, ptr @jvec_is_linux
  %is_linux = trunc i8 %flag to i1
  %is_large = icmp sge i64 %bytes, 262144
  %pays = and i1 %is_linux, %is_large
  br i1 %pays, label %look, label %leave
look:
  ; Bounds are multiples of 64 kB, the largest base page, and lie inside the buffer.
  %address = ptrtoint ptr %data to i64
  %up = add i64 %address, 65535
  %low = and i64 %up, -65536
  %past = add i64 %address, %bytes
  %high = and i64 %past, -65536
  %size = sub i64 %high, %low
  %each = udiv i64 %size, %parts
  %before = mul i64 %each, %part
  %roughly = add i64 %low, %before
  %from = and i64 %roughly, -65536
  %roughly_to = add i64 %roughly, %each
  %share = sub i64 %roughly_to, %from
  %half = lshr i64 %each, 1
  %near_middle = add i64 %roughly, %half
  %middle = and i64 %near_middle, -65536
  %middle.p = inttoptr i64 %middle to ptr
  store i8 1, ptr %residence
  call i32 @mincore(ptr %middle.p, i64 1, ptr %residence)
  %state = load i8, ptr %residence
  %is_mapped = trunc i8 %state to i1
  br i1 %is_mapped, label %leave, label %map
map:
  %low.p = inttoptr i64 %low to ptr
  %is_huge = icmp sge i64 %total, 20000000
  %huge = select i1 %is_huge, i64 %size, i64 0
  call i32 @madvise(ptr %low.p, i64 %huge, i32 14)  ; MADV_HUGEPAGE
  %from.p = inttoptr i64 %from to ptr
  call i32 @madvise(ptr %from.p, i64 %share, i32 23)  ; MADV_POPULATE_WRITE
  br label %leave
leave:
  ret void
}

; ---- XLA's handlers, on ffi.ll ----

@no_memory = private constant [60 x i8] c"jvec: there is no memory left for a kernel's working arrays\00"
@interrupted = private constant [53 x i8] c"jvec: Ctrl-C stopped this call, so it has no results\00"

; Get or set the executable's state, which is its entry. `%entry.p` is read, and then written.
define internal ptr @exchange_state(ptr %frame, i32 %function, ptr %entry.p) {
  %arguments = alloca %StateArguments
  %context.p = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.p
  %given = load ptr, ptr %entry.p
  %1 = insertvalue %StateArguments { i64 48, ptr null, ptr null, i32 0, ptr @jvec_type_id, ptr null }, ptr %context, 2
  %2 = insertvalue %StateArguments %1, ptr %given, 5
  store %StateArguments %2, ptr %arguments
  %error = call ptr @call_api(ptr %frame, i32 %function, ptr %arguments)
  %state.p = getelementptr %StateArguments, ptr %arguments, i32 0, i32 5
  %state = load ptr, ptr %state.p
  store ptr %state, ptr %entry.p
  ret ptr %error
}

; XLA calls this once for each executable, and @jvec_release when it destroys the executable.
define ptr @jvec_instantiate(ptr %frame) {
start:
  %entry.p = alloca ptr
  %was_query = call i1 @answer_query(ptr %frame)
  br i1 %was_query, label %answered, label %check
answered:
  ret ptr null
check:
  %size = load i64, ptr %frame
  %is_whole = icmp uge i64 %size, 168  ; the size of %Frame
  br i1 %is_whole, label %begin, label %unknown
unknown:
  %unknown.error = call ptr @fail(ptr %frame, ptr @old_frame, i32 9)  ; FAILED_PRECONDITION
  ret ptr %unknown.error
begin:
  %launch = call ptr @launch_of(ptr %frame)
  %wanted = load i64, ptr %launch
  br label %search
search:
  %link = phi ptr [@jvec_entries, %begin], [%entry, %compare]
  %entry = load atomic ptr, ptr %link seq_cst, align 8
  %exists = icmp ne ptr %entry, null
  br i1 %exists, label %compare, label %missing
compare:
  %hash.p = getelementptr %Entry, ptr %entry, i32 0, i32 1
  %hash = load atomic i64, ptr %hash.p seq_cst, align 8
  %matches = icmp eq i64 %hash, %wanted
  br i1 %matches, label %found, label %search
missing:
  %missing.error = call ptr @fail(ptr %frame, ptr @not_loaded, i32 5)  ; NOT_FOUND
  ret ptr %missing.error
found:
  %users.p = getelementptr %Entry, ptr %entry, i32 0, i32 2
  atomicrmw add ptr %users.p, i64 1 seq_cst
  store ptr %entry, ptr %entry.p
  %error = call ptr @exchange_state(ptr %frame, i32 7, ptr %entry.p)  ; XLA_FFI_State_Set
  ret ptr %error
}

define void @jvec_release(ptr %entry) {
  %users.p = getelementptr %Entry, ptr %entry, i32 0, i32 2
  atomicrmw sub ptr %users.p, i64 1 seq_cst
  ret void
}
@jvec_type_info = global { i64, ptr, ptr } { i64 24, ptr null, ptr @jvec_release }

; The calling thread takes jobs too, and waits only for those that a helper has begun. So the
; call finishes however busy XLA's pool is.
define ptr @jvec_execute(ptr %frame) {
start:
  %entry.p = alloca ptr
  %task = alloca %TaskArguments
  %was_query = call i1 @answer_query(ptr %frame)
  br i1 %was_query, label %leave, label %find
find:
  store ptr null, ptr %entry.p
  %state.error = call ptr @exchange_state(ptr %frame, i32 8, ptr %entry.p)  ; XLA_FFI_State_Get
  %has_state = icmp eq ptr %state.error, null
  br i1 %has_state, label %allocate, label %stateless
stateless:
  ret ptr %state.error
allocate:
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %a = load %List, ptr %arguments
  %r = load %List, ptr %results
  %num_arguments = extractvalue %List %a, 2
  %num_results = extractvalue %List %r, 2
  %num_buffers = add i64 %num_arguments, %num_results
  %size.p = getelementptr %Work, ptr null, i32 0, i32 7, i64 %num_buffers
  %size = ptrtoint ptr %size.p to i64
  %work = call ptr @malloc(i64 %size)
  %has_work = icmp ne ptr %work, null
  br i1 %has_work, label %describe, label %exhausted
describe:
  %launch = call ptr @launch_of(ptr %frame)
  %l = load %Launch, ptr %launch
  %worlds = extractvalue %Launch %l, 1
  %share = extractvalue %Launch %l, 4
  %threads = extractvalue %Launch %l, 5
  %last = sub i64 %worlds, 1
  %others = udiv i64 %last, %share
  %but_one = add i64 %others, %threads
  %jobs = add i64 %but_one, 1
  %entry = load ptr, ptr %entry.p
  %w0 = insertvalue %Work { i64 1, i64 0, i64 0, i64 0, ptr null, %Launch zeroinitializer, %Watch zeroinitializer, [0 x ptr] zeroinitializer }, i64 %jobs, 3
  %w1 = insertvalue %Work %w0, ptr %entry, 4
  %w2 = insertvalue %Work %w1, %Launch %l, 5
  store %Work %w2, ptr %work
  %watch = getelementptr %Work, ptr %work, i32 0, i32 6
  call void @begin_watch(ptr %watch)
  %length_flag = extractvalue %Launch %l, 7
  %is_long = trunc i64 %length_flag to i1
  call void @listen_if(i1 %is_long)
  %buffers = getelementptr %Work, ptr %work, i32 0, i32 7
  %more = call ptr @gather_buffers(ptr %arguments, ptr %buffers)
  call ptr @gather_buffers(ptr %results, ptr %more)
  %context.p = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.p
  %t0 = insertvalue %TaskArguments { i64 40, ptr null, ptr null, ptr @help, ptr null }, ptr %context, 2
  %t1 = insertvalue %TaskArguments %t0, ptr %work, 4
  store %TaskArguments %t1, ptr %task
  br label %recruit
recruit:
  %running = phi i64 [1, %describe], [%one_more, %ask]
  %wants_more = icmp slt i64 %running, %threads
  br i1 %wants_more, label %ask, label %join_in
ask:
  atomicrmw add ptr %work, i64 1 seq_cst
  %one_more = add i64 %running, 1
  %pool.error = call ptr @call_api(ptr %frame, i32 11, ptr %task)  ; XLA_FFI_ThreadPool_Schedule
  %has_pool = icmp eq ptr %pool.error, null
  br i1 %has_pool, label %recruit, label %alone
alone:
  call void @let_go(ptr %work)
  %discard = insertvalue %TaskArguments { i64 24, ptr null, ptr null, ptr null, ptr null }, ptr %pool.error, 2
  store %TaskArguments %discard, ptr %task
  call ptr @call_api(ptr %frame, i32 2, ptr %task)  ; XLA_FFI_Error_Destroy
  br label %join_in
join_in:
  %had_memory = call i1 @take_jobs(ptr %work)
  ; Without memory, claim all that is left, so that no helper writes after this call returns.
  %claimed.p = getelementptr %Work, ptr %work, i32 0, i32 1
  %finished.p = getelementptr %Work, ptr %work, i32 0, i32 2
  %claimed = atomicrmw add ptr %claimed.p, i64 %jobs seq_cst
  %begun = call i64 @llvm.smin.i64(i64 %claimed, i64 %jobs)
  br label %wait
wait:
  %finished = load atomic i64, ptr %finished.p seq_cst, align 8
  %is_over = icmp eq i64 %finished, %begun
  br i1 %is_over, label %end, label %pause
pause:
  call i32 @sched_yield()
  br label %wait
end:
  %was_stopped = call i1 @was_stopped(ptr %watch)
  call void @let_go(ptr %work)
  br i1 %was_stopped, label %stopped, label %finish
stopped:
  %stopped.error = call ptr @fail(ptr %frame, ptr @interrupted, i32 1)  ; CANCELLED
  ret ptr %stopped.error
finish:
  br i1 %had_memory, label %leave, label %exhausted
exhausted:
  %memory.error = call ptr @fail(ptr %frame, ptr @no_memory, i32 8)  ; RESOURCE_EXHAUSTED
  ret ptr %memory.error
leave:
  ret ptr null
}
