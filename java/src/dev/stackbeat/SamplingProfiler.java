package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/**
 * Samples this process's threads. A process has one profiler at a time, and any thread may call
 * these methods.
 *
 * <pre>{@code
 * SamplingProfiler.startProfiling(TRACER_JAVA | TRACER_NATIVE, 10, 100, true, false);
 * work();
 * SamplingProfiler.stopProfiling();
 * SamplingProfiler.writeTrace(new File("app.sbt"));
 * }</pre>
 *
 * <p>{@link #builder()} offers more options, and a session that closes itself. If the native library
 * cannot be loaded, starting and saving fail with the reason, and all other calls do nothing.
 */
public final class SamplingProfiler {
    /** Machine code: the runtime's own, and libraries called through JNI. */
    public static final int TRACER_NATIVE = 1;

    /** The best Java tracer that is available. */
    public static final int TRACER_JAVA = 2;

    /** Java frames read in the signal handler, with no safepoint bias. Needs HotSpot 8, or 11 to 25. */
    public static final int TRACER_JAVA_HOTSPOT = 4;

    /**
     * Java frames from asking the runtime after each sample, which is biased toward safepoints. It is
     * not available on an ART newer than Android 14's, which may abort if asked.
     */
    public static final int TRACER_JAVA_PORTABLE = 8;

    static volatile String lastStartFailure;

    private SamplingProfiler() {}

    /**
     * Begins setting up a session.
     *
     * @return the default options: Java and native stacks of every thread's CPU time, at 100 Hz
     */
    public static ProfilerBuilder builder() {
        return new ProfilerBuilder();
    }

    /**
     * Starts sampling into a ring that {@link #writeTrace} saves.
     *
     * @param tracers the {@code TRACER} constants to run, joined with {@code |}
     * @param samplingRateMs the mean interval between a thread's samples, from 1 to 10,000
     * @param threadDetectIntervalMs how often to look for new and ended threads, from 1 to 3,600,000
     * @param cpuClock whether to sample every thread's CPU time
     * @param wallClock whether to sample the elapsed time of this thread and of the whitelist
     * @return false if profiling is already on, no requested tracer is available, the native library
     *     cannot be loaded, or the system refuses; {@link #getLastStartFailure()} then says why
     * @throws IllegalArgumentException if a number is out of range, or neither clock is on
     */
    public static boolean startProfiling(
            int tracers, int samplingRateMs, int threadDetectIntervalMs, boolean cpuClock, boolean wallClock) {
        ProfilerBuilder builder = builder()
                .tracers(tracers)
                .samplingIntervalMs(samplingRateMs)
                .threadDetectIntervalMs(threadDetectIntervalMs)
                .cpuClock(cpuClock)
                .wallClock(wallClock);
        try {
            builder.start();
            lastStartFailure = null;
            return true;
        } catch (IllegalStateException | IOException failure) {
            lastStartFailure = failure.getMessage();
            return false;
        }
    }

    /**
     * Tells why {@link #startProfiling} or {@link Startup#start} last returned false.
     *
     * @return the reason, or null if its last call succeeded
     */
    public static String getLastStartFailure() {
        return lastStartFailure;
    }

    /**
     * Stops sampling, if Java code has started it. To end the agent's profile, or to learn whether
     * attached files were written in full, call {@link ProfilingSession#close()} instead.
     */
    public static void stopProfiling() {
        ProfilingSession session = ProfilingSession.startedByJava();
        try {
            if (session != null) {
                session.close();
            }
        } catch (IOException failure) {
            Platform.warn(failure.getMessage());
        }
    }

    /**
     * Gives the running session, however it was started: from Java, by the agent or by native code.
     *
     * @return the session, or null if profiling is off
     */
    public static ProfilingSession getSession() {
        return ProfilingSession.current();
    }

    /**
     * Saves the default ring, during profiling or after it. A session that starts with no buffer of
     * its own empties that ring and records into it. It keeps the newest 16 MiB. After
     * {@link Startup#start}, this saves that session's ring. With neither, it saves the ring that the agent
     * is recording into.
     *
     * @param file where to write; an earlier trace is replaced only by a whole one, and any other file is refused
     * @throws IOException if the file cannot be written, or the native library cannot be loaded
     * @throws IllegalStateException if there has been no session, or the latest had its own buffers
     */
    public static void writeTrace(File file) throws IOException {
        Native.checkedPath(file);
        NativeLibrary.require();
        ProfilingSession.writeTrace(file);
    }

    /**
     * Gives the kernel's id of the calling thread. A virtual thread gets that of its carrier.
     *
     * @return the id, as the whitelist takes it; 0 if the native library cannot be loaded
     */
    public static int currentTid() {
        return NativeLibrary.isAvailable() ? ThreadsByName.enterCurrentThread() : 0;
    }

    /**
     * Samples a thread's elapsed time while the wall clock is on. If profiling is off, this holds for
     * the next session.
     *
     * @param tid the thread's {@link #currentTid() id}
     * @throws IllegalArgumentException if this process has no such thread
     */
    public static void addToWhitelist(int tid) {
        setWhitelisted(tid, true);
    }

    /**
     * Does as {@link #addToWhitelist(int)} for a thread whose id you do not have. It does not disturb
     * that thread, and does nothing if that has ended.
     *
     * @param thread a thread that has been started
     * @throws IllegalArgumentException if it is null, has not started, or is a virtual thread
     * @throws UnsupportedOperationException if the runtime is neither a HotSpot that Stackbeat knows
     *     nor ART, unless the thread is the caller or has called {@link #currentTid()}
     */
    public static void addToWhitelist(Thread thread) {
        setWhitelisted(thread, true);
    }

    /**
     * Stops sampling a thread's elapsed time, even if {@linkplain ProfilerBuilder#wallAllThreads all
     * threads} are sampled. If profiling is off, it only undoes {@link #addToWhitelist(int)}.
     *
     * @param tid the thread's {@link #currentTid() id}
     */
    public static void removeFromWhitelist(int tid) {
        setWhitelisted(tid, false);
    }

    /**
     * Does as {@link #removeFromWhitelist(int)}. It takes and refuses the same threads as
     * {@link #addToWhitelist(Thread)}.
     *
     * @param thread a thread that has been started
     */
    public static void removeFromWhitelist(Thread thread) {
        setWhitelisted(thread, false);
    }

    private static void setWhitelisted(int tid, boolean listed) {
        if (NativeLibrary.isAvailable()) {
            Arguments.check(tid > 0, tid + " is not a thread id");
            Native.setWhitelisted(tid, listed);
        }
    }

    private static void setWhitelisted(Thread thread, boolean listed) {
        if (!NativeLibrary.isAvailable()) {
            return;
        }
        ThreadIds.check(thread);
        int tid = ThreadIds.of(thread);
        try {
            if (tid != ThreadIds.ENDED) {
                Native.setWhitelisted(tid, listed);
            }
        } catch (IllegalArgumentException noSuchThread) {
            if (thread.isAlive()) {
                throw noSuchThread;
            }
        }
    }

    /** Has each method's name logged again when it is next seen. Does nothing while profiling is off. */
    public static void resetFrameworkNamesSet() {
        ProfilingSession.resetNames();
    }

    /**
     * Reads the counters.
     *
     * @return those of the running session, or else of the last one
     */
    public static Counters getCounters() {
        return new Counters(Native.items(NativeLibrary.isAvailable() ? Native.counters() : new byte[0]));
    }
}
