package dev.stackbeat;

import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeoutException;

/**
 * One run of the profiler. Once it is closed, its other methods throw {@link IllegalStateException}.
 * The JVM's exit completes the files of a session that is still open. One that the agent started is
 * also closed by the agent's {@code stop}, and at the end of its {@code duration}.
 */
public final class ProfilingSession implements AutoCloseable {
    private static final int DEFAULT_RING_BYTES = 16 << 20;

    /** Guards the fields below. */
    private static final Object LOCK = new Object();
    private static ProfilingSession current;
    private static long lastRunOfJava;
    private static TraceRing defaultRing;
    private static TraceRing ringToWrite;

    /** The native library's number for it. */
    private final long run;
    private PortableTracer portableTracer;

    private ProfilingSession(long run) {
        this.run = run;
    }

    static ProfilingSession start(ProfilerBuilder options) throws IOException {
        synchronized (LOCK) {
            // The helper of a session that has ended must not live on into this one.
            current();
            int tracers = options.availableTracers();
            boolean usesDefaultRing = options.files.isEmpty() && options.rings.isEmpty();
            if (usesDefaultRing && defaultRing == null) {
                defaultRing = new TraceRing(DEFAULT_RING_BYTES);
            }
            String rings = usesDefaultRing ? defaultRing.number + "\0" : options.rings;
            current = new ProfilingSession(Native.start(Native.utf8(options.namesAndValues), tracers,
                    options.lendsLoggerThread, Native.pathBytes(options.files), Native.utf8(rings)));
            lastRunOfJava = current.run;
            ringToWrite = usesDefaultRing ? defaultRing : options.ringToWrite;
            if ((tracers & Native.TRACER_PORTABLE) != 0) {
                ThreadsByName.enterCurrentThread();
                current.portableTracer = new PortableTracer();
                current.portableTracer.start();
            }
            String shortfall = options.whyNotTheBestTracer(tracers);
            if (shortfall != null) {
                Native.note(Native.utf8(shortfall));
            }
            return current;
        }
    }

    /** The agent and native code start and stop profiling too, so this asks the library each time. */
    static ProfilingSession current() {
        if (!NativeLibrary.isAvailable()) {
            return null;
        }
        synchronized (LOCK) {
            long run = Native.currentRun();
            if (current != null && current.run != run) {
                current.retire();
            }
            if (current == null && run != 0) {
                current = new ProfilingSession(run);
            }
            return current;
        }
    }

    /** The running session, unless the agent or native code started it. */
    static ProfilingSession startedByJava() {
        synchronized (LOCK) {
            ProfilingSession session = current();
            return session != null && session.run == lastRunOfJava ? session : null;
        }
    }

    private void retire() {
        current = null;
        if (portableTracer != null) {
            portableTracer.stop();
        }
    }

    static void writeTrace(File file) throws IOException {
        boolean isOthers;
        TraceRing ring;
        synchronized (LOCK) {
            isOthers = current() != null && startedByJava() == null;
            ring = ringToWrite;
        }
        if (ring != null) {
            ring.writeTo(file);
        } else if (!isOthers || !Native.saveRunningRing(Native.pathBytes(Native.checkedPath(file)))) {
            throw new IllegalStateException("nothing has been recorded into the default ring by the latest session");
        }
    }

    static void resetNames() {
        if (NativeLibrary.isAvailable()) {
            Native.resetNames();
        }
    }

    private void checkOpen() {
        if (current() != this) {
            throw new IllegalStateException("the session is closed");
        }
    }

    /**
     * Streams what is sampled from now on to a file.
     *
     * @param file an earlier trace is replaced, and any other file is refused
     * @return what to close to detach it
     * @throws IOException if the file cannot be written
     */
    public Attachment attach(File file) throws IOException {
        byte[] path = Native.pathBytes(Native.checkedPath(file));
        synchronized (LOCK) {
            checkOpen();
            return new Attachment(this, Native.attachFile(path));
        }
    }

    /**
     * Keeps what is sampled from now on in a ring.
     *
     * @param ring emptied first
     * @return what to close to detach it
     */
    public Attachment attach(TraceRing ring) {
        Arguments.check(ring != null, "the ring is null");
        synchronized (LOCK) {
            checkOpen();
            return new Attachment(this, Native.attachRing(ring.number));
        }
    }

    /**
     * Streams what is sampled from now on to a series of files. A file that an earlier run left
     * unfinished is finished first.
     *
     * @param rotation where, and within what limits
     * @return what to close to detach it
     * @throws IOException if the folder cannot be written
     */
    public Attachment attach(Rotation rotation) throws IOException {
        Arguments.check(rotation != null, "the rotation is null");
        synchronized (LOCK) {
            checkOpen();
            return new Attachment(this, rotation.attach());
        }
    }

    /**
     * Starts a watchdog. When a {@linkplain HangCapture#beginWork unit of work} outlasts its deadline,
     * it saves a trace of the whole unit, with the other threads' stacks at the deadline, and calls back.
     *
     * @param capture where to save, and within what limits
     * @return what to close to end it; a session has one at a time
     * @throws IOException if the folder cannot be written
     */
    public Attachment attach(HangCapture capture) throws IOException {
        Arguments.check(capture != null, "the hang capture is null");
        synchronized (LOCK) {
            checkOpen();
            return new Attachment(this, capture.attach());
        }
    }

    /**
     * Takes a thread's stack now, and logs it as a wall sample. A blocked thread is not woken.
     *
     * @param tid the thread's {@link SamplingProfiler#currentTid() id}
     * @param timeoutMs how long a running thread may take to answer
     * @return the stack
     * @throws TimeoutException if it has not answered by then, or is blocked in a process that is
     *     neither dumpable nor an Android app
     * @throws IllegalArgumentException if this process has no such thread
     */
    public ThreadStack sampleThread(int tid, long timeoutMs) throws TimeoutException {
        Arguments.check(tid > 0, tid + " is not a thread id");
        Arguments.check(timeoutMs >= 0, "the timeout is negative");
        checkOpen();
        return ThreadStack.listFrom(Native.sampleThread(tid, timeoutMs)).get(0);
    }

    /**
     * Takes every thread's stack now, and logs each as a wall sample.
     *
     * @param timeoutMs how long the running threads may take to answer, together
     * @return one for each thread; that of a thread that failed has an {@linkplain ThreadStack#getError error}
     */
    public List<ThreadStack> sampleAllThreads(long timeoutMs) {
        Arguments.check(timeoutMs >= 0, "the timeout is negative");
        checkOpen();
        return ThreadStack.listFrom(Native.sampleAllThreads(timeoutMs));
    }

    /**
     * Lowers the rate, to once a second if need be, while the profiler costs more than this, and
     * raises it again when there is room. Weights keep totals right.
     *
     * @param percent of one CPU; above 0 and at most 100
     */
    public void setOverheadBudget(double percent) {
        synchronized (LOCK) {
            checkOpen();
            Native.setOverheadBudget(percent);
        }
    }

    void detach(long buffer) throws IOException {
        synchronized (LOCK) {
            if (current() == this) {
                Crashes.checkCurrentThread();
                Native.detach(buffer);
            }
        }
    }

    /** Puts every sample taken so far into the buffers. */
    public void flush() {
        synchronized (LOCK) {
            checkOpen();
            Native.flush();
        }
    }

    /**
     * Gives the messages that the trace carries so far, such as why sampling has stopped.
     *
     * @return the messages, oldest first
     */
    public List<String> getNotes() {
        synchronized (LOCK) {
            checkOpen();
            return Native.items(Native.notes());
        }
    }

    /**
     * Does the logger's work until the session is closed, which it may be already. Needs
     * {@link ProfilerBuilder#lendLoggerThread}.
     */
    public void runLogger() {
        try {
            if (current() == this) {
                Native.runLogger();
            }
        } catch (IllegalStateException refused) {
            if (current() == this) {
                throw refused;
            }
        }
    }

    /**
     * Stops sampling and completes every buffer, unless that has been done.
     *
     * @throws IOException if a trace could not be written in full; profiling is off all the same
     */
    @Override
    public void close() throws IOException {
        synchronized (LOCK) {
            if (current != this) {
                return;
            }
            Crashes.checkCurrentThread();
            retire();
            Native.stop(run);
        }
    }
}
