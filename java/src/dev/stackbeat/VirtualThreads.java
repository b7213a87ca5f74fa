package dev.stackbeat;

import java.lang.ref.WeakReference;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Tells virtual threads from others, and frees the labels of those that have ended. Only a costly
 * event would tell of an end, so each thread that makes labels looks at a few earlier ones.
 */
final class VirtualThreads {
    /** With this many, a third of the queue at most has ended while new threads keep coming. */
    private static final int LOOKS = 4;

    private static final Class<?> VIRTUAL = virtualThreadClass();
    private static final Queue<Labelled> LABELLED = new ConcurrentLinkedQueue<>();

    private static final class Labelled extends WeakReference<Thread> {
        final long id;

        Labelled(Thread thread) {
            super(thread);
            id = thread.getId();
        }
    }

    private VirtualThreads() {}

    private static Class<?> virtualThreadClass() {
        try {
            return Class.forName("java.lang.VirtualThread", false, VirtualThreads.class.getClassLoader());
        } catch (ClassNotFoundException beforeVirtualThreads) {
            return null;
        }
    }

    /** Whether this runtime has any, as HotSpot has from JDK 19. */
    static boolean exist() {
        return VIRTUAL != null;
    }

    /** The calling thread's id if it is virtual, and else 0. */
    static long currentId() {
        Thread thread = Thread.currentThread();
        return thread.getClass() == VIRTUAL ? thread.getId() : 0;
    }

    /** Takes the result of a native that may have given the calling thread its first labels. */
    static void watchIf(boolean isNewlyLabelled) {
        if (isNewlyLabelled) {
            forgetSomeEnded();
            LABELLED.add(new Labelled(Thread.currentThread()));
        }
    }

    /** Call before a set of labels is made, since ended threads may hold all the room for those. */
    static void forgetSomeEnded() {
        for (int look = 0; look < LOOKS; look++) {
            Labelled earlier = LABELLED.poll();
            if (earlier == null) {
                return;
            }
            Thread thread = earlier.get();
            if (thread != null && thread.isAlive()) {
                LABELLED.add(earlier);
            } else {
                Native.forgetVirtualThread(earlier.id);
            }
        }
    }
}
