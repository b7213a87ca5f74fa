package dev.stackbeat;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;

/**
 * Adds Java frames on any runtime. Timers still decide when a thread is sampled and what that
 * weighs; this thread is then woken, and asks the runtime for that thread's stack. The native
 * library drops an answer that has come too late.
 */
final class PortableTracer implements Runnable {
    private static final long LEAST_FREE_HEAP_BYTES = 2 << 20;
    private static final int MOST_NATIVE_THREADS = 1024;

    private final Thread helper = new Thread(this, "stackbeat-java");
    /** Threads whose last answer was empty, such as RenderThread. Their samples lose nothing by a late one. */
    private final Set<Integer> nativeOnly = new HashSet<>();
    private volatile boolean stopping;
    private boolean hasWarned;

    void start() {
        helper.setDaemon(true);
        // The sooner it runs, the fewer answers come too late. Android honours this, and HotSpot does not.
        helper.setPriority(Thread.MAX_PRIORITY);
        helper.start();
    }

    @Override
    public void run() {
        Native.askForShortSlices();
        // If all threads are listed, each of this one's waits would be a sample that wakes it again.
        Native.setWhitelisted(Native.currentTid(), false);
        ThreadDirectory threads = null;
        while (!stopping) {
            try {
                threads = threads != null ? threads : ThreadDirectory.forThisRuntime();
                for (String tid : Native.items(Native.awaitSamples())) {
                    serve(threads, Integer.parseInt(tid));
                }
            } catch (IllegalStateException profilingIsOff) {
                stopping = true;
            } catch (OutOfMemoryError passing) {
                // The samples wait, and any that find no slot meanwhile are counted.
                LockSupport.parkNanos(100_000_000);
            }
        }
    }

    private void serve(ThreadDirectory threads, int tid) {
        try {
            ThreadDirectory.Entry thread = tid == Native.currentTid() ? null : threads.find(tid);
            if (thread == null) {
                Native.completeSamples(tid, Long.MAX_VALUE, new byte[0]);
            } else if (isArtShortOfHeap() || !ask(thread, tid)) {
                Native.giveUpSamples(tid);
            }
        } catch (ReflectiveOperationException | RuntimeException | LinkageError failure) {
            // On Android an exception that ended this thread would end the app.
            Native.giveUpSamples(tid);
            if (!hasWarned) {
                hasWarned = true;
                Platform.warn("the portable tracer could not ask for a stack: " + failure);
            }
        }
    }

    /**
     * An allocation that finds no room waits for a collection. Any thread may be running that, and ART
     * would wait while it keeps that thread suspended.
     */
    private static boolean isArtShortOfHeap() {
        Runtime heap = Runtime.getRuntime();
        return Platform.IS_ART && heap.maxMemory() - heap.totalMemory() + heap.freeMemory() < LEAST_FREE_HEAP_BYTES;
    }

    /** Returns false if the thread gave no stack. The checks on both sides of the question must be quick. */
    private boolean ask(ThreadDirectory.Entry thread, int tid) throws ReflectiveOperationException {
        boolean wasNative = nativeOnly.remove(tid);
        long askedNs = wasNative ? Native.now() : Native.prepareQuestion(tid);
        if (askedNs == 0) {
            return true;
        }
        StackTraceElement[] stack = thread.takeStack();
        if (stack == null || wasNative && stack.length > 0) {
            return false;
        }
        if (stack.length == 0) {
            if (nativeOnly.size() >= MOST_NATIVE_THREADS) {
                nativeOnly.clear();
            }
            nativeOnly.add(tid);
        } else if (!Native.checkAnswer(tid, askedNs, stack[0].isNativeMethod())) {
            return true;
        } else if (!thread.isStillRight()) {
            return false;
        }
        Native.completeSamples(tid, askedNs, encode(stack));
        return true;
    }

    private static byte[] encode(StackTraceElement[] stack) {
        StringBuilder list = new StringBuilder();
        for (StackTraceElement frame : stack) {
            String file = frame.getFileName();
            add(list, frame.getClassName());
            add(list, frame.getMethodName());
            add(list, file == null ? "" : file);
            add(list, Integer.toString(Math.max(frame.getLineNumber(), 0)));
        }
        return Native.utf8(list.toString());
    }

    private static void add(StringBuilder list, String item) {
        list.append(item.replace('\0', '\uFFFD')).append('\0');
    }

    /** Returns when the helper has ended. */
    void stop() {
        stopping = true;
        boolean interrupted = false;
        while (helper.isAlive()) {
            Native.interruptWait();
            try {
                helper.join(10);
            } catch (InterruptedException meantForTheCaller) {
                interrupted = true;
            }
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
