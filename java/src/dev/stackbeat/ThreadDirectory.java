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

    static ThreadDirectory forThisRuntime() {
        if (!Platform.IS_ART) {
            return new ThreadsByName();
        }
        try {
            return new ArtThreads();
        } catch (ReflectiveOperationException | RuntimeException | LinkageError refused) {
            // Thread.getStackTrace is no way out: on ART it aborts if the thread does not pause.
            Native.note(Native.utf8("Java stacks are unknown, as ART refuses the portable tracer: " + refused));
            return new Refused();
        }
    }

    /** Any thread may be Java's, and none gives its stack. */
    private static final class Refused extends ThreadDirectory implements Entry {
        @Override
        Entry find(int tid) {
            return this;
        }

        @Override
        public StackTraceElement[] takeStack() {
            return null;
        }

        @Override
        public boolean isStillRight() {
            return false;
        }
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
