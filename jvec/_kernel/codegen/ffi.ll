; XLA's foreign-function interface: the structs of xla/ffi/api/c_api.h, version 0.3.
; Each begins with its size and a pointer to extensions.
; The file with the handlers defines @jvec_type_id and @traits.

%List = type { i64, ptr, i64, ptr, ptr }  ; 2 length, 4 items
%Attributes = type { i64, ptr, i64, ptr, ptr, ptr }  ; 5 items
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List, %Attributes }  ; 2 api, 3 context, 5 arguments, 6 results
%Buffer = type { i64, ptr, i32, ptr }  ; 3 data
%Array = type { i32, i64, ptr }  ; 2 data
%Version = type { i64, ptr, i32, i32 }
%Metadata = type { i64, %Version, i32, i64 }  ; 2 traits, 3 the type of the state
%Extension = type { i64, i32, ptr, ptr }  ; 1 kind, 3 metadata
%Api = type { i64, ptr, %Version, ptr, [13 x ptr] }  ; 4 functions
%ErrorArguments = type { i64, ptr, ptr, i32 }  ; message, code
%StateArguments = type { i64, ptr, ptr, i32, ptr, ptr }  ; context, stage, type, state
%TaskArguments = type { i64, ptr, ptr, ptr, ptr }  ; context, function, argument

@old_frame = private constant [50 x i8] c"jvec: this XLA's call frame is of an unknown kind\00"
@not_loaded = private constant [100 x i8] c"jvec: a kernel runs only in the process that compiled it; to serialise a program, use backend=\22xla\22\00"

define internal ptr @call_api(ptr %frame, i32 %index, ptr %arguments) {
  %api.p = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.p
  %function.p = getelementptr %Api, ptr %api, i32 0, i32 4, i32 %index
  %function = load ptr, ptr %function.p
  %result = call ptr %function(ptr %arguments)
  ret ptr %result
}

define internal ptr @fail(ptr %frame, ptr %message, i32 %code) {
  %arguments = alloca %ErrorArguments
  %1 = insertvalue %ErrorArguments { i64 28, ptr null, ptr null, i32 0 }, ptr %message, 2
  %2 = insertvalue %ErrorArguments %1, i32 %code, 3
  store %ErrorArguments %2, ptr %arguments
  %error = call ptr @call_api(ptr %frame, i32 0, ptr %arguments)  ; XLA_FFI_Error_Create
  ret ptr %error
}

define internal ptr @launch_of(ptr %frame) {
  %items.p = getelementptr %Frame, ptr %frame, i32 0, i32 7, i32 5
  %items = load ptr, ptr %items.p
  %array = load ptr, ptr %items
  %data.p = getelementptr %Array, ptr %array, i32 0, i32 2
  %data = load ptr, ptr %data.p
  ret ptr %data
}

; On registering a handler, XLA calls it to ask for its metadata. True if this was that call.
define internal i1 @answer_query(ptr %frame) {
start:
  %extension.p = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.p
  %has_extension = icmp ne ptr %extension, null
  br i1 %has_extension, label %look, label %no
look:
  %kind.p = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %kind.p
  %is_query = icmp eq i32 %kind, 1
  br i1 %is_query, label %answer, label %no
answer:
  %metadata.p = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.p
  %type = load i64, ptr @jvec_type_id
  %traits = load i32, ptr @traits
  %typed = insertvalue %Metadata { i64 48, %Version { i64 24, ptr null, i32 0, i32 3 }, i32 0, i64 0 }, i64 %type, 3
  %value = insertvalue %Metadata %typed, i32 %traits, 2
  store %Metadata %value, ptr %metadata
  ret i1 true
no:
  ret i1 false
}

; Write the data pointers of a list of buffers, and return the place after them.
define internal ptr @gather_buffers(ptr %list, ptr %places) {
start:
  %l = load %List, ptr %list
  %length = extractvalue %List %l, 2
  %items = extractvalue %List %l, 4
  br label %test
test:
  %i = phi i64 [0, %start], [%next, %copy]
  %place = getelementptr ptr, ptr %places, i64 %i
  %goes_on = icmp slt i64 %i, %length
  br i1 %goes_on, label %copy, label %leave
copy:
  %buffer.p = getelementptr ptr, ptr %items, i64 %i
  %buffer = load ptr, ptr %buffer.p
  %data.p = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.p
  store ptr %data, ptr %place
  %next = add i64 %i, 1
  br label %test
leave:
  ret ptr %place
}
