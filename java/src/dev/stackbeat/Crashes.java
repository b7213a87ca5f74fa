package dev.stackbeat;

/**
 * Keeps ring files interrupted when an uncaught exception ends the process. Such an exit stops
 * profiling as a clean one does: in a {@code finally} block, a handler, a hook, or the JVM's death.
 *
 * <p>An exception is fatal if it ends the main thread or the last one, or if the process exits or
 * profiling stops while its handler runs.
 */
final class Crashes implements Thread.UncaughtExceptionHandler {
    private static final int LONGEST_MARKER_CHARS = 80;
    private static final long LONGEST_FLUSH_MS = 200;
    private static final Runnable AT_VM_DEATH = new Runnable() {
        @Override
        public void run() {
            checkCurrentThread();
        }
    };

    private static volatile boolean isWatching;
    private static volatile Thread main;
    /** The class's lock guards these. */
    private static int runningHandlers;
    private static boolean isFatal;
    private static Throwable lastMarked;

    private final Thread.UncaughtExceptionHandler next;

    private Crashes(Thread.UncaughtExceptionHandler next) {
        this.next = next;
    }

    static synchronized void watch() {
        if (isWatching) {
            return;
        }
        isWatching = true;
        Native.runAtVmDeath(AT_VM_DEATH);
        try {
            if (Platform.IS_ART) {
                watchExit();
            }
            // Android always has one. Elsewhere a reporter may install itself only if it finds none.
            Thread.UncaughtExceptionHandler programs = Thread.getDefaultUncaughtExceptionHandler();
            if (programs != null) {
                Thread.setDefaultUncaughtExceptionHandler(new Crashes(programs));
            }
            // The program may yet replace the default with a handler that passes nothing on.
            main = Platform.findMainThread();
            if (main != null) {
                main.setUncaughtExceptionHandler(new Crashes(main.getUncaughtExceptionHandler()));
            }
        } catch (SecurityException refused) {
            Platform.warn("a ring may not show an uncaught exception: " + refused.getMessage());
        }
    }

    /** ART announces no exit, but the thread that exits starts each hook. This one then has no work left. */
    private static void watchExit() {
        try {
            Runtime.getRuntime().addShutdownHook(new Thread("stackbeat-hook") {
                @Override
                public void start() {
                    checkCurrentThread();
                }
            });
        } catch (IllegalStateException isExiting) {
            checkCurrentThread();
        }
    }

    /** For a thread that stops profiling or exits, which it may do in a handler that is not behind ours. */
    static void checkCurrentThread() {
        if (isWatching && isDying()) {
            update(0, true);
        }
    }

    /** The runtime calls a handler on an empty stack. A library that calls one itself goes on afterwards. */
    private static boolean isDying() {
        try {
            StackTraceElement[] stack = Thread.currentThread().getStackTrace();
            String root = stack.length == 0 ? "" : stack[stack.length - 1].getMethodName();
            return root.equals("dispatchUncaughtException") || root.equals("uncaughtException");
        } catch (OutOfMemoryError likelyTheCause) {
            return true;
        }
    }

    private static synchronized void update(int handlers, boolean fatal) {
        runningHandlers += handlers;
        isFatal |= fatal;
        lastMarked = runningHandlers == 0 ? null : lastMarked;
        Native.setCrashing(isFatal || runningHandlers > 0);
    }

    @Override
    @SuppressWarnings({"deprecation", "removal"})
    public void uncaughtException(Thread thread, Throwable thrown) {
        if (thrown instanceof ThreadDeath) {
            next.uncaughtException(thread, thrown);
            return;
        }
        update(1, false);
        markAndFlush(thrown);
        try {
            next.uncaughtException(thread, thrown);
        } finally {
            update(-1, endsTheProgram());
        }
    }

    private static boolean endsTheProgram() {
        Thread thread = Thread.currentThread();
        try {
            return isDying() && (thread == main || !thread.isDaemon() && !hasOtherUserThread());
        } catch (OutOfMemoryError cannotTell) {
            return false;
        }
    }

    /** Whether another thread of the program's keeps the process alive. */
    private static boolean hasOtherUserThread() {
        for (Thread thread : ThreadDirectory.threadsInGroups()) {
            boolean onlyWaits = thread.getName().equals("DestroyJavaVM");
            if (thread != Thread.currentThread() && thread.isAlive() && !thread.isDaemon() && !onlyWaits) {
                return true;
            }
        }
        return false;
    }

    /** Android's handler kills the process, which would lose the last samples. */
    private static void markAndFlush(Throwable thrown) {
        synchronized (Crashes.class) {
            if (lastMarked == thrown) {
                return;
            }
            lastMarked = thrown;
        }
        try {
            String name = "uncaught " + thrown.getClass().getName();
            Marker.mark(name.substring(0, Math.min(name.length(), LONGEST_MARKER_CHARS)));
            // Storage that has stalled must not keep the exception from the program's handler.
            Thread flusher = new Thread("stackbeat-flush") {
                @Override
                public void run() {
                    try {
                        Native.flush();
                    } catch (Throwable offOrOutOfMemory) {
                        return;
                    }
                }
            };
            flusher.setDaemon(true);
            flusher.start();
            flusher.join(LONGEST_FLUSH_MS);
        } catch (InterruptedException meantForTheProgram) {
            Thread.currentThread().interrupt();
        } catch (Throwable anyFailureOfOurs) {
            return;
        }
    }
}
