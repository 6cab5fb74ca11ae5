; The handler that XLA calls on the host. It launches a loaded kernel on XLA's stream.

; One loaded kernel. Python owns the list, and only ever adds to its front.
%Loaded = type {
  ptr,  ; 0 the next one
  i64,  ; 1 a hash of its PTX
  ptr   ; 2 its CUkernel
}
@jvec_loaded = global ptr null
@jvec_cuLaunchKernel = global ptr null
@jvec_cuGetErrorName = global ptr null
@jvec_type_id = internal global i64 0  ; this handler has no state
@traits = private constant i32 1  ; COMMAND_BUFFER_COMPATIBLE: XLA may record it in a CUDA graph

; The one attribute of a call: `describe` in launch.py.
%Grid = type {
  i64,  ; 0 the kernel's hash
  i64,  ; 1 worlds
  i64,  ; 2 steps
  i64,  ; 3 blocks
  i64   ; 4 threads in each
}
%StreamArguments = type { i64, ptr, ptr, ptr }  ; context, stream

declare i32 @snprintf(ptr, i64, ptr, ...)
@refused = private constant [51 x i8] c"jvec: CUDA refused to launch a kernel with %s (%d)\00"
@unnamed = private constant [9 x i8] c"an error\00"

define ptr @jvec_launch(ptr %frame) {
start:
  %request = alloca %StreamArguments
  %buffers = alloca [512 x ptr]
  %parameters = alloca [3 x ptr]
  %name.p = alloca ptr
  %message = alloca [160 x i8]
  %was_query = call i1 @answer_query(ptr %frame)
  br i1 %was_query, label %leave, label %check
check:
  %size = load i64, ptr %frame
  %is_whole = icmp uge i64 %size, 168  ; the size of %Frame
  br i1 %is_whole, label %begin, label %unknown
unknown:
  %unknown.error = call ptr @fail(ptr %frame, ptr @old_frame, i32 9)  ; FAILED_PRECONDITION
  ret ptr %unknown.error
begin:
  %grid = call ptr @launch_of(ptr %frame)
  %g = load %Grid, ptr %grid
  %wanted = extractvalue %Grid %g, 0
  br label %search
search:
  %link = phi ptr [@jvec_loaded, %begin], [%loaded, %compare]
  %loaded = load atomic ptr, ptr %link seq_cst, align 8
  %exists = icmp ne ptr %loaded, null
  br i1 %exists, label %compare, label %missing
compare:
  %l = load %Loaded, ptr %loaded
  %hash = extractvalue %Loaded %l, 1
  %matches = icmp eq i64 %hash, %wanted
  br i1 %matches, label %found, label %search
missing:
  %missing.error = call ptr @fail(ptr %frame, ptr @not_loaded, i32 5)  ; NOT_FOUND
  ret ptr %missing.error
found:
  %context.p = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.p
  %asked = insertvalue %StreamArguments { i64 32, ptr null, ptr null, ptr null }, ptr %context, 2
  store %StreamArguments %asked, ptr %request
  %stream.error = call ptr @call_api(ptr %frame, i32 4, ptr %request)  ; XLA_FFI_Stream_Get
  %has_stream = icmp eq ptr %stream.error, null
  br i1 %has_stream, label %launch, label %streamless
streamless:
  ret ptr %stream.error
launch:
  %stream.p = getelementptr %StreamArguments, ptr %request, i32 0, i32 3
  %stream = load ptr, ptr %stream.p
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %more = call ptr @gather_buffers(ptr %arguments, ptr %buffers)
  call ptr @gather_buffers(ptr %results, ptr %more)
  ; CUDA takes the address of each parameter, and copies them before it returns.
  %worlds.p = getelementptr %Grid, ptr %grid, i32 0, i32 1
  %length.p = getelementptr %Grid, ptr %grid, i32 0, i32 2
  %p0 = insertvalue [3 x ptr] poison, ptr %buffers, 0
  %p1 = insertvalue [3 x ptr] %p0, ptr %worlds.p, 1
  %p2 = insertvalue [3 x ptr] %p1, ptr %length.p, 2
  store [3 x ptr] %p2, ptr %parameters
  %blocks.wide = extractvalue %Grid %g, 3
  %threads.wide = extractvalue %Grid %g, 4
  %blocks = trunc i64 %blocks.wide to i32
  %threads = trunc i64 %threads.wide to i32
  %kernel = extractvalue %Loaded %l, 2
  %cuLaunchKernel = load ptr, ptr @jvec_cuLaunchKernel
  %status = call i32 %cuLaunchKernel(ptr %kernel, i32 %blocks, i32 1, i32 1, i32 %threads, i32 1, i32 1, i32 0, ptr %stream, ptr %parameters, ptr null)
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %leave, label %failed
failed:
  %cuGetErrorName = load ptr, ptr @jvec_cuGetErrorName
  %lookup = call i32 %cuGetErrorName(i32 %status, ptr %name.p)
  %is_named = icmp eq i32 %lookup, 0
  %given = load ptr, ptr %name.p
  %name = select i1 %is_named, ptr %given, ptr @unnamed
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 160, ptr @refused, ptr %name, i32 %status)
  %launch.error = call ptr @fail(ptr %frame, ptr %message, i32 13)  ; INTERNAL
  ret ptr %launch.error
leave:
  ret ptr null
}
