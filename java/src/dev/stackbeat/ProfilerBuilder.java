package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/**
 * The options of a session. The native library holds their defaults and limits, and a bad one throws
 * {@link IllegalArgumentException}: from its setter if the library is loaded, and else from {@link #start}.
 */
public final class ProfilerBuilder {
    /** Lists, as {@link Native} takes them. Of two values for one name, the later counts. */
    String namesAndValues = "";
    String files = "";
    String rings = "";
    /** One of those rings, for {@link SamplingProfiler#writeTrace} to save. */
    TraceRing ringToWrite;
    boolean lendsLoggerThread;

    private int tracers = SamplingProfiler.TRACER_NATIVE | SamplingProfiler.TRACER_JAVA;
    private String unwind;

    ProfilerBuilder() {}

    /** Sets one of {@link Native#optionNames()}. It loads no library, as that can block, or be too early. */
    ProfilerBuilder set(String name, Object value) {
        String option = name + '\0' + Native.bounded(String.valueOf(value)) + '\0';
        if (NativeLibrary.isLoaded()) {
            Native.checkOptions(Native.utf8(option));
        }
        namesAndValues += option;
        return this;
    }

    /** Turning off one way to unwind leaves another that is on. */
    private ProfilerBuilder unwind(String way, boolean on) {
        if (on || way.equals(unwind)) {
            unwind = on ? way : "auto";
            set("unwind", unwind);
        }
        return this;
    }

    /**
     * Chooses the tracers. Those that are not available are left out. The default is Java and native.
     *
     * @param tracers {@link SamplingProfiler}'s {@code TRACER} constants, joined with {@code |}
     * @return this
     */
    public ProfilerBuilder tracers(int tracers) {
        this.tracers = tracers;
        return this;
    }

    /**
     * Sets how often each thread is sampled. The default is 100.
     *
     * @param hz samples a second, from 1 to 10,000
     * @return this
     */
    public ProfilerBuilder rateHz(int hz) {
        return set("rate", hz);
    }

    /**
     * Sets the rate as an interval.
     *
     * @param ms the mean time between a thread's samples, from 1 to 10,000
     * @return this
     */
    public ProfilerBuilder samplingIntervalMs(int ms) {
        return set("sampling_interval_ms", ms);
    }

    /**
     * Sets how often to look for new and ended threads. The default is 100. Java threads are
     * sampled from their start regardless.
     *
     * @param ms from 1 to 3,600,000
     * @return this
     */
    public ProfilerBuilder threadDetectIntervalMs(int ms) {
        return set("thread_detect_interval_ms", ms);
    }

    /**
     * Also samples threads that detection has not found yet, through the process's CPU timer. Off by
     * default, because its signal can wake a sleeping thread. It needs Linux 6.4.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder discoverThreads(boolean on) {
        return set("discover_threads", on);
    }

    /**
     * On Android, samples each new thread from its start, by redirecting the libraries' imports of
     * {@code pthread_create}. On by default. Turn it off if a tamper check objects to that.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder followNewThreads(boolean on) {
        return set("follow_new_threads", on);
    }

    /**
     * Sets the most frames kept of one stack. The default is 512.
     *
     * @param frames from 1 to 16,384
     * @return this
     */
    public ProfilerBuilder maxDepth(int frames) {
        return set("max_depth", frames);
    }

    /**
     * Sets how many stacks can wait for the logger. The default is 256.
     *
     * @param slots from 1 to 4,096
     * @return this
     */
    public ProfilerBuilder slots(int slots) {
        return set("slots", slots);
    }

    /**
     * Chooses the signal that timers raise. The default is {@code SIGURG}, or {@code SIGPROF} in a
     * process that uses {@code SIGURG}. HotSpot itself uses {@code SIGUSR2}, and ART blocks {@code SIGUSR1}.
     *
     * @param number that of {@code SIGPROF} (27), {@code SIGVTALRM} (26), {@code SIGURG} (23),
     *     {@code SIGWINCH} (28), {@code SIGUSR1} (10), {@code SIGUSR2} (12) or, unless sampling is
     *     {@linkplain #precise precise}, a real-time signal
     * @return this
     */
    public ProfilerBuilder signal(int number) {
        return set("signal", number);
    }

    /**
     * Samples every thread's CPU time. On by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder cpuClock(boolean on) {
        return set("cpu_clock", on);
    }

    /**
     * Samples the elapsed time of the starting thread and of the whitelist, or of
     * {@linkplain #wallAllThreads all threads}. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder wallClock(boolean on) {
        return set("wall_clock", on);
    }

    /**
     * Puts every thread on the wall clock's whitelist, also those that start later. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder wallAllThreads(boolean on) {
        return set("wall_all_threads", on);
    }

    /**
     * Has the wall clock unwind blocked threads from outside, so that no signal ends their waits early.
     * On by default. With it off, a timer signals each thread.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder quietWall(boolean on) {
        return set("wall", on ? "quiet" : "timers");
    }

    /**
     * Has the signal handler only copy the stack, and the logger unwind the copy. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder unwindCopies(boolean on) {
        return unwind("copy", on);
    }

    /**
     * Walks native stacks by frame pointers, and cuts them where the chain breaks. Off by default. Of
     * this and {@link #unwindCopies}, the one that was turned on last counts.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder unwindFramePointers(boolean on) {
        return unwind("fp", on);
    }

    /**
     * Sets the most that is copied of one stack. The default is 1 MiB.
     *
     * @param bytes from 1,024 to 1,048,576
     * @return this
     */
    public ProfilerBuilder copyBytes(int bytes) {
        return set("copy_bytes", bytes);
    }

    /**
     * Samples CPU time in user mode with perf events, which can fire between the kernel's ticks.
     * Where they are refused, timers take over and the trace says so. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder precise(boolean on) {
        return set("precise", on);
    }

    /**
     * Records the process's arguments, which may hold secrets. Off by default, when a trace has only
     * the program's name, or on Android the package's.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder arguments(boolean on) {
        return set("arguments", on);
    }

    /**
     * Starts no logger thread; one of yours must call {@link ProfilingSession#runLogger()}.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder lendLoggerThread(boolean on) {
        lendsLoggerThread = on;
        return this;
    }

    /**
     * Streams the trace to a file.
     *
     * @param file an earlier trace is replaced if starting succeeds, and any other file is refused
     * @return this
     */
    public ProfilerBuilder file(File file) {
        files += Native.checkedPath(file) + '\0';
        return this;
    }

    /**
     * Keeps the end of the trace in a ring.
     *
     * @param ring emptied if starting succeeds
     * @return this
     */
    public ProfilerBuilder ring(TraceRing ring) {
        Arguments.check(ring != null, "the ring is null");
        rings += ring.number + "\0";
        return this;
    }

    /**
     * Starts sampling. With no file or ring, it records for {@link SamplingProfiler#writeTrace}.
     *
     * @return the session, which stops when it is closed
     * @throws IOException if a file cannot be written, or the native library cannot be loaded
     * @throws IllegalStateException if profiling is already on, no requested tracer is available, or
     *     the system refuses
     */
    public ProfilingSession start() throws IOException {
        NativeLibrary.require();
        Native.checkOptions(Native.utf8(namesAndValues));
        return ProfilingSession.start(this);
    }

    /** The tracers to run, as the native library numbers them. */
    int availableTracers() {
        int available = has(SamplingProfiler.TRACER_NATIVE) ? Native.TRACER_NATIVE : 0;
        boolean wantsPortable = has(SamplingProfiler.TRACER_JAVA_PORTABLE) && hasPortableTracer();
        boolean wantsBest = has(SamplingProfiler.TRACER_JAVA) && !wantsPortable;
        if (wantsBest && Native.hasArtTracer()) {
            available |= Native.TRACER_ART;
        } else if ((wantsBest || has(SamplingProfiler.TRACER_JAVA_HOTSPOT)) && Native.hotSpotTracerObstacle().length == 0) {
            available |= Native.TRACER_HOTSPOT;
        } else if (wantsPortable || wantsBest && hasPortableTracer()) {
            available |= Native.TRACER_PORTABLE;
        }
        if (available == 0) {
            String cause = whyNotTheBestTracer(available);
            throw new IllegalStateException("no requested tracer is available; "
                    + (cause != null ? cause : "the request was " + tracers));
        }
        return available;
    }

    /** Why the available tracers give worse Java frames than were asked for; null if they do not. */
    String whyNotTheBestTracer(int available) {
        if (Platform.IS_ART) {
            boolean lacksJava = (available & ~Native.TRACER_NATIVE) == 0
                    && has(SamplingProfiler.TRACER_JAVA | SamplingProfiler.TRACER_JAVA_PORTABLE);
            return lacksJava ? "there are no Java frames, as the portable tracer could make this ART abort" : null;
        }
        boolean wantsHotSpot = has(SamplingProfiler.TRACER_JAVA_HOTSPOT)
                || has(SamplingProfiler.TRACER_JAVA) && !has(SamplingProfiler.TRACER_JAVA_PORTABLE);
        boolean lacksHotSpot = wantsHotSpot && (available & Native.TRACER_HOTSPOT) == 0;
        return lacksHotSpot ? Native.items(Native.hotSpotTracerObstacle()).get(0) : null;
    }

    private static boolean hasPortableTracer() {
        return !Platform.IS_ART || Native.canArtPauseSafely();
    }

    private boolean has(int anyOf) {
        return (tracers & anyOf) != 0;
    }
}
