package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/** The options of a session. A bad one throws {@link IllegalArgumentException}. */
public final class ProfilerBuilder {
    int tracers = SamplingProfiler.TRACER_NATIVE | SamplingProfiler.TRACER_JAVA;
    int flags = Native.CPU | Native.QUIET;
    long intervalNs = 10_000_000;
    int detectMs = 100;
    int depth = 512;
    int copyBytes = 1 << 20;
    /** Lists, as {@link Native} takes them. */
    String files = "";
    String rings = "";
    /** One of those rings, for {@link SamplingProfiler#writeTrace} to save. */
    TraceRing ringToWrite;

    ProfilerBuilder() {}

    private ProfilerBuilder flag(int flag, boolean on) {
        flags = on ? flags | flag : flags & ~flag;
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
        intervalNs = 1_000_000_000L / Arguments.inRange("the rate in Hz", hz, 1, 10_000);
        return this;
    }

    /**
     * Sets the rate as an interval.
     *
     * @param ms the mean time between a thread's samples, from 1 to 10,000
     * @return this
     */
    public ProfilerBuilder samplingIntervalMs(int ms) {
        intervalNs = 1_000_000L * Arguments.inRange("the sampling interval in ms", ms, 1, 10_000);
        return this;
    }

    /**
     * Sets how often to look for new and ended threads. The default is 100. Java threads are
     * sampled from their start regardless.
     *
     * @param ms from 1 to 3,600,000
     * @return this
     */
    public ProfilerBuilder threadDetectIntervalMs(int ms) {
        detectMs = Arguments.inRange("the thread detection interval in ms", ms, 1, 3_600_000);
        return this;
    }

    /**
     * On Android, samples each new thread from its start, by redirecting the libraries' imports of
     * {@code pthread_create}. On by default. Turn it off if a tamper check objects to that.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder followNewThreads(boolean on) {
        return flag(Native.LEAVE_IMPORTS, !on);
    }

    /**
     * Sets the most frames kept of one stack. The default is 512.
     *
     * @param frames from 1 to 16,384
     * @return this
     */
    public ProfilerBuilder maxDepth(int frames) {
        depth = Arguments.inRange("the depth", frames, 1, 16_384);
        return this;
    }

    /**
     * Samples every thread's CPU time. On by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder cpuClock(boolean on) {
        return flag(Native.CPU, on);
    }

    /**
     * Samples the elapsed time of the starting thread and of the whitelist. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder wallClock(boolean on) {
        return flag(Native.WALL, on);
    }

    /**
     * Has the wall clock unwind blocked threads from outside, so that no signal ends their waits early.
     * On by default. With it off, a timer signals each thread.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder quietWall(boolean on) {
        return flag(Native.QUIET, on);
    }

    /**
     * Has the signal handler only copy the stack, and the logger unwind the copy. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder unwindCopies(boolean on) {
        return flag(Native.COPY, on);
    }

    /**
     * Sets the most that is copied of one stack. The default is 1 MiB.
     *
     * @param bytes from 1,024 to 1,048,576
     * @return this
     */
    public ProfilerBuilder copyBytes(int bytes) {
        copyBytes = Arguments.inRange("the bytes in a copy", bytes, 1 << 10, 1 << 20);
        return this;
    }

    /**
     * Samples CPU time in user mode with perf events, which can fire between the kernel's ticks.
     * Where they are refused, timers take over and the trace says so. Off by default.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder precise(boolean on) {
        return flag(Native.PRECISE, on);
    }

    /**
     * Records the process's arguments, which may hold secrets. Off by default, when a trace has only
     * the program's name, or on Android the package's.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder arguments(boolean on) {
        return flag(Native.ARGUMENTS, on);
    }

    /**
     * Starts no logger thread; one of yours must call {@link ProfilingSession#runLogger()}.
     *
     * @param on whether to
     * @return this
     */
    public ProfilerBuilder lendLoggerThread(boolean on) {
        return flag(Native.LEND_LOGGER_THREAD, on);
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
        Arguments.check((flags & (Native.CPU | Native.WALL)) != 0,
                "no clock is on; turn on the CPU clock, the wall clock or both");
        NativeLibrary.require();
        return ProfilingSession.start(this);
    }

    /** The tracers to run, as the native library numbers them. */
    int availableTracers() {
        int available = has(SamplingProfiler.TRACER_NATIVE) ? Native.TRACER_NATIVE : 0;
        boolean wantsPortable = has(SamplingProfiler.TRACER_JAVA_PORTABLE) && hasPortableTracer();
        boolean wantsBest = has(SamplingProfiler.TRACER_JAVA) && !wantsPortable;
        if (wantsBest && Native.hasArtTracer()) {
            available |= Native.TRACER_ART;
        } else if ((wantsBest || has(SamplingProfiler.TRACER_JAVA_HOTSPOT)) && Native.hasHotSpotTracer()) {
            available |= Native.TRACER_HOTSPOT;
        } else if (wantsPortable || wantsBest && hasPortableTracer()) {
            available |= Native.TRACER_PORTABLE;
        }
        if (available == 0) {
            throw new IllegalStateException("no requested tracer is available; the request was " + tracers);
        }
        return available;
    }

    /** Whether a tracer that works on any other runtime was asked for, and is not among those. */
    boolean lacksJavaFrames(int available) {
        return available == Native.TRACER_NATIVE
                && has(SamplingProfiler.TRACER_JAVA | SamplingProfiler.TRACER_JAVA_PORTABLE);
    }

    private static boolean hasPortableTracer() {
        return !Platform.IS_ART || Native.canArtPauseSafely();
    }

    private boolean has(int anyOf) {
        return (tracers & anyOf) != 0;
    }
}
