package dev.stackbeat;

import java.io.File;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeoutException;

/** The native library's methods. Lists cross as bytes, with a zero after each item. */
final class Native {
    static final int TRACER_NATIVE = 1;
    static final int TRACER_HOTSPOT = 2;
    static final int TRACER_PORTABLE = 4;
    static final int TRACER_ART = 8;

    /** Stands for a limit of rotation or hang capture that has not been set. */
    static final long DEFAULT = Long.MIN_VALUE;

    private static final int BEYOND_TEXT_LIMITS = 512;

    private Native() {}

    static native boolean hasArtTracer();

    static native boolean canArtPauseSafely();

    /** Adds a message to the trace. */
    static native void note(byte[] message);

    /** A list of the one reason why that tracer cannot work, which is empty if it can. */
    static native byte[] hotSpotTracerObstacle();

    static native byte[] optionNames();

    /** Refuses a wrong option. The list has names and values, in turn. */
    static native void checkOptions(byte[] options);

    /** Returns the number of the run. */
    static native long start(byte[] options, int tracers, boolean lendLoggerThread, byte[] files, byte[] rings)
            throws IOException;

    /** The number of the profiler's run, whoever started it; 0 if profiling is off. */
    static native long currentRun();

    /** Does nothing if that run is over. */
    static native void stop(long run) throws IOException;

    static native int currentTid();

    /** The address of ART's own object for the thread; 0 if it has none, or that is not shown. */
    static native long artPeerOf(Thread thread);

    /** The same on HotSpot. */
    static native long hotSpotPeerOf(Thread thread);

    /** Returns 0 if it cannot be read. The peer may have been freed. */
    static native int tidOfHotSpotPeer(long peer);

    static native void sleepBriefly();

    /** While profiling is off, it changes the list for the next session. */
    static native void setWhitelisted(int tid, boolean listed);

    static native void resetNames();

    static native void flush();

    static native void runLogger();

    /** Names and values, in turn. */
    static native byte[] counters();

    static native byte[] notes();

    static native long attachFile(byte[] path) throws IOException;

    static native long attachRing(long ring);

    static native void detach(long buffer) throws IOException;

    static native long newRing(int bytes);

    static native long openRing(byte[] path, int bytes) throws IOException;

    static native void keepLast(long ring, long ms);

    static native boolean wasInterrupted(long ring);

    static native void saveRing(long ring, byte[] path) throws IOException;

    /** Saves the running profiler's first ring. Returns false if there is none. */
    static native boolean saveRunningRing(byte[] path) throws IOException;

    static native void freeRing(long ring);

    /** The threads whose samples wait for Java frames. It sleeps a while if there are none. */
    static native byte[] awaitSamples();

    /** Lets the calling thread run as soon as it is woken, where the kernel can. */
    static native void askForShortSlices();

    static native void interruptWait();

    /** Gives up the samples that the thread has left behind. Returns the time, or 0 if none remains. */
    static native long prepareQuestion(int tid);

    /** The same once the runtime has answered. Returns whether any remains. */
    static native boolean checkAnswer(int tid, long askedNs, boolean isInNativeMethod);

    /** For the samples up to that time. Each frame is a class, a method, a file and a line. */
    static native void completeSamples(int tid, long askedNs, byte[] frames);

    /** Gives the thread's waiting samples an unknown Java stack. */
    static native void giveUpSamples(int tid);

    static native int processId();

    static native long threadCpuNs();

    /** Returns 0 if nothing is mapped there. */
    static native int peekInt(long address);

    /** While this is on, ring files count as interrupted even if they are finished. */
    static native void setCrashing(boolean isCrashing);

    /** The caller must keep the action reachable. */
    static native void runAtVmDeath(Runnable action);

    /** Keys and values, in turn. */
    static native long newLabels(byte[] pairs);

    /** Each {@code virtualId} is {@link VirtualThreads#currentId}. */
    static native long currentLabels(long virtualId);

    /** This and {@code setLabel} return whether a virtual thread has got its first labels. */
    static native boolean applyLabels(long virtualId, long labels);

    static native void forgetVirtualThread(long virtualId);

    static native void freeLabels(long labels);

    static native boolean setLabel(long virtualId, byte[] key, byte[] value);

    static native void removeLabel(long virtualId, byte[] key);

    static native void countDroppedLabel();

    static native long now();

    /** A negative start makes an instant. */
    static native void mark(byte[] name, long startNs);

    static native void setOverheadBudget(double percent);

    static native long attachRotation(byte[] folder, long periodMs, long maxBytes, long maxAgeMs, long listener)
            throws IOException;

    static native long attachHangCapture(
            byte[] folder, long historyMs, long maxWaitMs, long minGapMs, long maxBytes, long listener)
            throws IOException;

    static native void beginWork(long deadlineMs);

    static native void endWork();

    static native void noteVirtualWork();

    static native byte[] sampleThread(int tid, long timeoutMs) throws TimeoutException;

    static native byte[] sampleAllThreads(long timeoutMs);

    /** A listener's number, a file and further numbers. With no file, that listener is done. */
    static native byte[] awaitEvent();

    static List<String> items(byte[] list) {
        return items(list, StandardCharsets.UTF_8);
    }

    static List<String> items(byte[] list, Charset charset) {
        List<String> items = new ArrayList<>();
        for (int start = 0, end = 0; end < list.length; end++) {
            if (list[end] == 0) {
                items.add(new String(list, start, end - start, charset));
                start = end + 1;
            }
        }
        return items;
    }

    /**
     * A label's or marker's text, fit to cross: null is empty, a NUL is replaced, and what is far too
     * long is still too long, so that the library cuts it and counts that.
     */
    static String bounded(String text) {
        return text == null ? "" : text.substring(0, Math.min(text.length(), BEYOND_TEXT_LIMITS)).replace('\0', '\ufffd');
    }

    static byte[] utf8(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String checkedPath(File file) {
        Arguments.check(file != null, "the file is null");
        Arguments.check(file.getPath().indexOf(0) < 0, "the file's name holds a NUL character");
        return file.getAbsolutePath();
    }

    /** How the runtime's own file classes encode a path. */
    static Charset pathCharset() {
        return Charset.forName(System.getProperty("sun.jnu.encoding", "UTF-8"));
    }

    static byte[] pathBytes(String path) {
        return path.getBytes(pathCharset());
    }
}
