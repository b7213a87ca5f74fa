/* Stackbeat, an in-process sampling profiler. Link with -lstackbeat.
 *
 * Any thread may call any function. In a signal handler only stackbeat_push_frame is safe, and
 * those that say so.
 * A pointer must be null, which is refused unless the function says otherwise, or valid.
 *
 * This file is generated from capi/src. */

#ifndef STACKBEAT_H
#define STACKBEAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Walks by the binaries' unwind tables, and by frame pointers where there are none.
#define STACKBEAT_UNWIND_AUTO 0

// Walks by frame pointers, after a first step by the tables.
#define STACKBEAT_UNWIND_FRAME_POINTERS 1

// As AUTO, but the handler only copies the stack, and the logger unwinds the copy.
#define STACKBEAT_UNWIND_COPY 2

// A timer signals each thread, which ends poll, nanosleep and the like early, with EINTR.
#define STACKBEAT_WALL_TIMERS 0

// Blocked threads are unwound from outside, and get no signal. Your tracers see only running ones.
#define STACKBEAT_WALL_QUIET 1

// The built-in unwinder of machine code.
#define STACKBEAT_TRACER_NATIVE 1

// The Java frames of Android's runtime, which form one stack with the native tracer's. It needs
// Android 9, and always works on copies of the stacks.
#define STACKBEAT_TRACER_ART 8

// The frames reach the root.
#define STACKBEAT_TRACE_SUCCESS 0

// The frames stop short of the root.
#define STACKBEAT_TRACE_TRUNCATED 1

// The tracer does not know this thread.
#define STACKBEAT_TRACE_NO_STACK_FOR_THREAD 2

// The tracer is switched off. Nothing of it is logged.
#define STACKBEAT_TRACE_DISABLED 3

// The tracer wants nothing logged this time.
#define STACKBEAT_TRACE_IGNORE 4

// Receives one stack from a tracer.
typedef struct stackbeat_frames stackbeat_frames;

// A set of up to 16 labels. Up to 8,192 distinct sets can be held or applied at once.
// Labels beyond that are dropped and counted.
typedef struct stackbeat_labels stackbeat_labels;

// Keeps the newest part of a trace, in memory or in a file.
typedef struct stackbeat_ring stackbeat_ring;

// STACKBEAT_OK, or a STACKBEAT_ERROR code that stackbeat_last_error explains.
typedef int stackbeat_status;

// Names an attached buffer. The config's path, if it has one, is buffer 1.
typedef uint64_t stackbeat_buffer;

// Fill it with stackbeat_config_init, then change what you need. It grows only at its end.
typedef struct stackbeat_config {
  // Its size as the caller was compiled.
  size_t size;
  // The file to stream the trace to, or null (the default) to attach buffers later.
  const char *path;
  // Samples a second for each thread and clock, from 1 to 10,000. Default 100.
  uint32_t rate_hz;
  // The tracers to run, joined with |. Default STACKBEAT_TRACER_NATIVE.
  uint32_t tracers;
  // Default STACKBEAT_UNWIND_AUTO.
  uint32_t unwind;
  // The most frames kept of one stack, up to 16,384. Default 512.
  uint32_t max_depth;
  // How many stacks can wait for the logger, up to 4,096. Default 256.
  uint32_t slots;
  // How often to look for new and ended threads. Default 100.
  uint32_t thread_detect_interval_ms;
  // The signal that timers raise. Default SIGURG, which cannot kill a program that resets its
  // handlers, or SIGPROF in a program that uses SIGURG. SIGUSR1 is refused on ART.
  int signal;
  // Samples every thread's CPU time. Default true.
  bool cpu_clock;
  // Samples the elapsed time of the starting thread and of the whitelist. Default false.
  bool wall_clock;
  // Samples CPU time in user mode with perf events, where they are allowed. Default false.
  bool precise;
  // Also samples threads that detection has not found yet. Needs Linux 6.4, and can wake a
  // sleeping thread. Default false.
  bool discover_threads;
  // Starts no thread; one of yours must call stackbeat_run_logger. Default false.
  bool lend_logger_thread;
  // How the wall clock samples. Default STACKBEAT_WALL_QUIET.
  uint8_t wall_mode;
  // Records the process's arguments, which may hold secrets, beside its name. Default false.
  bool arguments;
  // Puts every thread on the wall clock's whitelist, also those that start later. Default false.
  bool wall_all_threads;
  // The most that is copied of one stack, from 1 KiB to 1 MiB. Default 1 MiB.
  uint32_t copy_bytes;
} stackbeat_config;

// A unit of work that outlasted its deadline. It is valid during the callback, and grows only at
// its end.
typedef struct stackbeat_hang {
  // The trace, which the callback may move or delete.
  const char *path;
  // How long the unit lasted, or had lasted when the trace was saved.
  uint64_t duration_ms;
  // How many hangs were not captured since the last that was.
  uint64_t skipped;
  // The thread that hung first. Others that hung meanwhile are in the same trace.
  uint32_t tid;
  // Whether it ended before the trace was saved.
  bool has_ended;
} stackbeat_hang;

// Zero it, set `size` and `folder`, and then what you need: 0 is the default. It grows only at its
// end.
typedef struct stackbeat_hang_capture {
  // Its size as the caller was compiled.
  size_t size;
  // Made if it is missing. Files that hang capture did not write are left alone.
  const char *folder;
  // How much time before the missed deadline a trace includes, from 100. Default 10 s.
  uint64_t history_ms;
  // How long a hang is sampled before its trace is saved, from 10. Default 2 s.
  uint64_t max_wait_ms;
  // The least time from one capture to the next. Default a minute.
  uint64_t min_gap_ms;
  // The limit on all captures together, from 65,536. Default 32 MiB.
  uint64_t max_bytes;
  // Hears of each capture. It runs on the logger's thread or the one that stops profiling, so it
  // should be quick. It cannot start or stop profiling.
  void (*on_capture)(void *user_data, const struct stackbeat_hang *hang);
  // Must stay valid until stackbeat_stop returns.
  void *user_data;
} stackbeat_hang_capture;

// A key is cut at 64 bytes and a value at 256, between UTF-8 characters. A label with an empty key,
// or with a null, is dropped. Both count as "dropped_labels", and neither is an error.
typedef struct stackbeat_label {
  // Copied.
  const char *key;
  // Copied.
  const char *value;
} stackbeat_label;

// Zero it, set `size` and `folder`, and then what you need: 0 is the default. It grows only at its
// end.
typedef struct stackbeat_rotation {
  // Its size as the caller was compiled.
  size_t size;
  // Made if it is missing. Files that rotation did not write are left alone.
  const char *folder;
  // How much time a file covers, from 100. Default a minute.
  uint64_t period_ms;
  // The limit on all files together, from 65,536. Default 64 MiB.
  uint64_t max_bytes;
  // Older files are deleted. From 1,000; default seven days.
  uint64_t max_age_ms;
  // Gets each finished file, which it may move or delete. It runs on the logger's thread or the
  // one that stops profiling, so it should be quick. It cannot start or stop profiling.
  void (*on_ready)(void *user_data, const char *path);
  // Must stay valid until stackbeat_stop returns.
  void *user_data;
} stackbeat_rotation;

// One frame. It grows only at its end.
typedef struct stackbeat_frame {
  // For machine code, its executable or library; null if it is in none, and for a named frame.
  const char *module;
  // For machine code, an address of that file, or else of the process. In a caller it is inside
  // the call.
  uint64_t address;
  // Null for machine code. For a frame that a tracer named, it and the next two may be empty.
  const char *method_name;
  // Null for machine code.
  const char *class_name;
  // Null for machine code.
  const char *file;
  // 0 if it is unknown.
  uint32_t line;
} stackbeat_frame;

// What a thread was doing. It is valid during the visit, and grows only at its end.
typedef struct stackbeat_stack {
  // Why this thread gave no stack, or null if it gave one.
  const char *error;
  // The thread's name; empty with an error.
  const char *name;
  // Innermost first.
  const struct stackbeat_frame *const *frames;
  // How many there are.
  size_t frame_count;
  // When it was taken, on CLOCK_MONOTONIC.
  uint64_t time_ns;
  // The thread's id.
  uint32_t tid;
  // The number of the system call that it was blocked in, or -1.
  int32_t system_call;
  // Whether it was blocked.
  bool is_blocked;
  // Whether the frames reach the root.
  bool is_complete;
} stackbeat_stack;

// Gets a stack, on the thread that asked, once its own thread is running again.
typedef void (*stackbeat_stack_visitor)(void *user_data, const struct stackbeat_stack *stack);

// Pushes the current thread's frames, innermost first, and returns a STACKBEAT_TRACE code.
// `context` is the interrupted code's ucontext_t.
//
// It runs in a signal handler, with 32 KiB of stack, and must be async-signal-safe. If it reads bad
// memory it is abandoned there, and the fault is counted.
typedef int (*stackbeat_tracer)(void *user_data,
                                const void *context,
                                struct stackbeat_frames *frames);

// Success.
#define STACKBEAT_OK 0

// An argument or an option is wrong.
#define STACKBEAT_ERROR_ARGUMENT 1

// Profiling is on already.
#define STACKBEAT_ERROR_ALREADY_RUNNING 2

// Profiling is not on in this process.
#define STACKBEAT_ERROR_NOT_RUNNING 3

// A trace cannot be written, or a file cannot be used as a ring.
#define STACKBEAT_ERROR_OUTPUT 4

// The system refused something that sampling needs.
#define STACKBEAT_ERROR_SYSTEM 5

// A bug in Stackbeat.
#define STACKBEAT_ERROR_INTERNAL 6

// A thread gave no stack in time, or is blocked where the kernel will not show it.
#define STACKBEAT_ERROR_NO_ANSWER 7

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Streams what is sampled from now on to a file. It replaces an earlier trace, and refuses any
// other file that is not empty. `buffer` may be null.
stackbeat_status stackbeat_attach_file(const char *path, stackbeat_buffer *buffer);

// Empties a ring, and keeps in it what is sampled from now on. `buffer` may be null.
stackbeat_status stackbeat_attach_ring(const struct stackbeat_ring *ring, stackbeat_buffer *buffer);

// Completes a buffer's trace. Fails if any of it could not be written.
stackbeat_status stackbeat_detach(stackbeat_buffer buffer);

// Puts every sample taken so far into the buffers.
stackbeat_status stackbeat_flush(void);

// Makes a ring of `bytes`, from 64 KiB to 4 GiB. To be attached, it needs 128 bytes for each frame
// of max_depth.
stackbeat_status stackbeat_ring_new(size_t bytes, struct stackbeat_ring **ring);

// Opens a ring in a file of that size, which outlives a crash or a kill. It holds the last
// run's trace until it is attached, so save that first if it was interrupted. A file of another
// kind, one whose header is damaged, and one that a live process holds are refused and left alone.
stackbeat_status stackbeat_ring_in_file(const char *path,
                                        size_t bytes,
                                        struct stackbeat_ring **ring);

// Has the ring also forget what is older than this, from 100 ms. It may keep an eighth more.
stackbeat_status stackbeat_ring_keep_last(const struct stackbeat_ring *ring, uint64_t ms);

// Whether the ring's file held the trace of a run that never stopped profiling, when it was opened.
// False for null.
bool stackbeat_ring_was_interrupted(const struct stackbeat_ring *ring);

// Writes the ring's contents as a trace, while profiling or after it. It lacks what the logger
// has not drained yet; stackbeat_dump does not.
stackbeat_status stackbeat_ring_save(const struct stackbeat_ring *ring, const char *path);

// Writes what a ring holds, up to this moment, as an ordinary trace. Sampling goes on.
stackbeat_status stackbeat_dump(const struct stackbeat_ring *ring, const char *path);

// Frees a ring, which may be null. An attached one lives on until it is detached.
void stackbeat_ring_free(struct stackbeat_ring *ring);

// Counts and times one call of a function that has no machine code of its own, such as a script's.
// `function` is any number that stands for it, and for no other while profiling is on. The name
// needs no terminator and may be null; it is copied, and cut at 1,024 bytes.
//
// It does nothing unless profiling is on, or the program runs under `stackbeat record
// --instrument`. It is safe in a signal handler, except that a thread's first call makes glibc
// allocate if the process has over 32 pthread keys.
void stackbeat_enter_function(uint64_t function, const char *name, size_t name_length);

// Ends this thread's innermost call of `function`, and any inside it whose exits were skipped. An
// exit with no entry is counted as a loss. It is safe in a signal handler.
void stackbeat_exit_function(uint64_t function);

// Fills in the defaults. Pass sizeof *config as the size.
stackbeat_status stackbeat_config_init(struct stackbeat_config *config, size_t size);

// Starts sampling. A forked child starts with profiling off.
stackbeat_status stackbeat_start(const struct stackbeat_config *config);

// Waits for handlers in flight and completes every buffer. Profiling is off afterwards even if it
// fails, which means that a trace could not be written in full.
stackbeat_status stackbeat_stop(void);

// Lets `stackbeat record -p` profile this process, if its own user or root runs that. It starts a
// thread that sleeps until then. Call it from the main thread. It fails on Android.
stackbeat_status stackbeat_standby(void);

// Does the logger's work until profiling stops. Needs lend_logger_thread.
stackbeat_status stackbeat_run_logger(void);

// Lowers the rate, to once a second if need be, while the profiler costs more than `percent` of one
// CPU, and raises it again when there is room. Weights keep totals right. Above 0, and at most 100.
stackbeat_status stackbeat_set_overhead_budget(double percent);

// The calling thread's id, as the whitelist takes it.
uint32_t stackbeat_thread_id(void);

// Samples the calling thread from now on, without waiting for detection to find it. Call it first
// thing in a thread that may be short. It does nothing while profiling is off.
void stackbeat_register_thread(void);

// Samples a thread's elapsed time, if the wall clock is on.
stackbeat_status stackbeat_add_to_whitelist(uint32_t tid);

// Stops sampling a thread's elapsed time.
stackbeat_status stackbeat_remove_from_whitelist(uint32_t tid);

// Forgets the names that tracers have given, so that each is logged again when next given.
stackbeat_status stackbeat_reset_framework_names(void);

// Reads a counter of the running profiler, or else of the last one. The name is "samples", or a key
// under "lost" in `stackbeat info --json`, such as "slot_misses", "faults" or "stack_overflows".
stackbeat_status stackbeat_counter(const char *name, uint64_t *value);

// Names `length` bytes of generated code from now on, for samples and calls alike. Each symbol that
// the range overlaps is removed. An empty range is refused.
//
// Call it before the code runs, whether or not profiling is on yet. It also reaches `stackbeat
// record`. The name needs no terminator; it is copied, and cut at 1,024 bytes.
stackbeat_status stackbeat_add_symbol(const void *start,
                                      size_t length,
                                      const char *name,
                                      size_t name_length);

// Moves the symbol that starts at `from`, which must exist. Each that it then overlaps is removed.
stackbeat_status stackbeat_move_symbol(const void *from, const void *to);

// Removes the symbol that starts at `start`, which must exist. Earlier samples keep its name.
stackbeat_status stackbeat_remove_symbol(const void *start);

// Starts a watchdog. When a unit of work outlasts its deadline, it saves a trace of the whole unit,
// with every other thread's stack at the deadline, and calls back. It ends when the buffer is
// detached. `buffer` may be null.
stackbeat_status stackbeat_attach_hang_capture(const struct stackbeat_hang_capture *options,
                                               stackbeat_buffer *buffer);

// Begins a unit of work on the calling thread, such as a frame or a message, in place of any that is
// under way. It reads the clock, makes other system calls only when units have paused or hung, and
// does nothing while hangs are not captured.
void stackbeat_begin_work(uint32_t deadline_ms);

// Ends the calling thread's unit of work, if it has one.
void stackbeat_end_work(void);

// Makes a set from `count` pairs. Labels need no running profiler.
stackbeat_status stackbeat_labels_new(const struct stackbeat_label *pairs,
                                      size_t count,
                                      struct stackbeat_labels **labels);

// Makes a set of the calling thread's labels, to put back later or to hand to another thread.
stackbeat_status stackbeat_labels_current(struct stackbeat_labels **labels);

// Replaces all of the calling thread's labels with these, or with none if it is null. Its samples
// carry them from now on, even if the set is freed. After a thread's first call it is one store.
void stackbeat_labels_apply(const struct stackbeat_labels *labels);

// Frees a set, which may be null.
void stackbeat_labels_free(struct stackbeat_labels *labels);

// Sets one label of the calling thread, and keeps its others. A set is the quicker way to switch
// between known values. The limits are those of stackbeat_label, and a null value also removes the
// old one.
stackbeat_status stackbeat_set_label(const char *key, const char *value);

// Removes one label of the calling thread, if it has it. The key may be null.
stackbeat_status stackbeat_remove_label(const char *key);

// Marks this moment on the calling thread. It does nothing unless a profiler runs, or the program
// runs under `stackbeat record`. A name is cut at 256 bytes, and a marker with a null or empty one is
// dropped. Both count as "dropped_markers".
stackbeat_status stackbeat_mark(const char *name);

// The start of a span: the nanoseconds on CLOCK_MONOTONIC.
uint64_t stackbeat_span_begin(void);

// Like stackbeat_mark, for the span from `start` until now.
stackbeat_status stackbeat_span_end(const char *name, uint64_t start);

// Streams what is sampled from now on to a series of files that each stand alone. A file that an
// earlier run left unfinished is finished first. `buffer` may be null.
stackbeat_status stackbeat_attach_rotation(const struct stackbeat_rotation *options,
                                           stackbeat_buffer *buffer);

// Takes a thread's stack now, logs it as a wall sample, and shows it to `visitor`, which may be
// null. A blocked thread is not woken. It fails, with no visit, if there is no such thread, a
// running one has not answered in time, or the kernel will not show where a blocked one is.
stackbeat_status stackbeat_sample_thread(uint32_t tid,
                                         uint32_t timeout_ms,
                                         stackbeat_stack_visitor visitor,
                                         void *user_data);

// The same for every thread, which share the timeout. One that fails is visited with its error.
stackbeat_status stackbeat_sample_all_threads(uint32_t timeout_ms,
                                              stackbeat_stack_visitor visitor,
                                              void *user_data);

// Why the calling thread's last failed call failed. Never null; valid until its next failure.
const char *stackbeat_last_error(void);

// Registers a tracer for the life of the process, and gives the bit that enables it in a config.
// It gets `user_data` on any thread. Reports show its frames inside the native ones.
stackbeat_status stackbeat_register_tracer(stackbeat_tracer tracer, void *user_data, uint32_t *bit);

// Adds a frame, from inside a tracer. Either name may be null; each is copied, and cut at 1,024
// bytes. Returns false, and the tracer should stop, if the stack is full.
bool stackbeat_push_frame(struct stackbeat_frames *frames,
                          uint64_t id,
                          const char *class_name,
                          const char *method_name);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* STACKBEAT_H */
