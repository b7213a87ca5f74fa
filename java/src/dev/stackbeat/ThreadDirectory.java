package dev.stackbeat;

import java.util.Arrays;
import java.util.List;

/** Finds the Java thread that has a tid, for which Java has no call. Only the portable tracer's helper uses one. */
abstract class ThreadDirectory {
    /** A Java thread. */
    interface Entry {
        /** Returns null if the stack cannot be had. */
        StackTraceElement[] takeStack() throws ReflectiveOperationException;

        /** Whether the stack that was just taken is certain to be that of the thread that was sought. */
        boolean isStillRight() throws ReflectiveOperationException;
    }

    /**
     * ART builds a stack on the heap while its thread is suspended. If that is the thread that
     * collects garbage, the two can wait for each other for ever.
     */
    static final String ART_COLLECTOR = "HeapTaskDaemon";

    static ThreadDirectory forThisRuntime() {
        if (Platform.IS_ART) {
            try {
                return new ArtThreads();
            } catch (ReflectiveOperationException | RuntimeException | LinkageError refused) {
                Platform.warn("the portable tracer matches threads by name, as ART keeps their ids: " + refused);
            }
        }
        return new ThreadsByName();
    }

    /** Returns null for a thread that is not Java's, or that cannot be told from another. */
    abstract Entry find(int tid) throws ReflectiveOperationException;

    /** Android 7 leaves out the main thread, and Android 7 and 8 those that JNI attached. */
    static List<Thread> threadsInGroups() {
        ThreadGroup root = Thread.currentThread().getThreadGroup();
        while (root.getParent() != null) {
            root = root.getParent();
        }
        Thread[] threads = new Thread[root.activeCount() + 64];
        return Arrays.asList(threads).subList(0, root.enumerate(threads));
    }
}
