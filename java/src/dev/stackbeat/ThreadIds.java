package dev.stackbeat;

import java.lang.reflect.Method;

/**
 * Finds the tid of a {@link Thread}, for which Java has no call. The runtime keeps it in a native
 * object, the thread's peer, which it frees as the thread ends. It first clears the {@code Thread}'s
 * pointer to that, so what was read is right if the pointer is still there afterwards.
 */
final class ThreadIds {
    /** The answer for a thread that has ended. */
    static final int ENDED = 0;
    /** Every release has the tid this early in its {@code art::Thread}. */
    static final int LAST_ART_TID_OFFSET = 32;

    private static final long LONGEST_START_NS = 10_000_000_000L;
    /** Null on a runtime with no virtual threads. */
    private static final Method IS_VIRTUAL = findIsVirtual();

    private ThreadIds() {}

    private static Method findIsVirtual() {
        try {
            return Thread.class.getMethod("isVirtual");
        } catch (NoSuchMethodException older) {
            return null;
        }
    }

    /** Refuses a thread that has never had a tid. */
    static void check(Thread thread) {
        Arguments.check(thread != null, "the thread is null");
        Arguments.check(!isVirtual(thread), "a virtual thread has no kernel thread of its own to sample");
        Arguments.check(thread.isAlive() || thread.getState() != Thread.State.NEW,
                "the thread \"" + thread.getName() + "\" has not started");
    }

    private static boolean isVirtual(Thread thread) {
        try {
            return IS_VIRTUAL != null && (Boolean) IS_VIRTUAL.invoke(thread);
        } catch (ReflectiveOperationException refused) {
            throw new IllegalStateException(refused);
        }
    }

    /** For a thread that has passed {@link #check}. */
    static int of(Thread thread) {
        if (thread == Thread.currentThread()) {
            return ThreadsByName.enterCurrentThread();
        }
        int tid = Platform.IS_ART ? onArt(thread) : onHotSpot(thread);
        if (tid == 0) {
            tid = ThreadsByName.enteredTid(thread);
        }
        if (!thread.isAlive()) {
            return ENDED;
        }
        if (tid == 0) {
            throw new UnsupportedOperationException("this runtime does not tell the id of the thread \""
                    + thread.getName() + "\"; have that thread call SamplingProfiler.currentTid() first");
        }
        return tid;
    }

    /** Returns 0 if it cannot be read. */
    private static int onHotSpot(Thread thread) {
        long peer = Native.hotSpotPeerOf(thread);
        int tid = peer == 0 ? 0 : Native.tidOfHotSpotPeer(peer);
        return Native.hotSpotPeerOf(thread) == peer ? tid : 0;
    }

    /** The same. {@code start} returns before the new thread has run, and it stores its tid itself. */
    private static int onArt(Thread thread) {
        int offset = artTidOffset();
        long peer = offset == 0 ? 0 : Native.artPeerOf(thread);
        for (long beganNs = System.nanoTime(); peer != 0 && System.nanoTime() - beganNs < LONGEST_START_NS;) {
            int tid = Native.peekInt(peer + offset);
            if (Native.artPeerOf(thread) != peer) {
                return 0;
            }
            if (tid != 0) {
                return tid;
            }
            // Unlike a sleep or a park, this leaves the caller's interrupt and permit alone.
            Native.sleepBriefly();
        }
        return 0;
    }

    /**
     * Where the calling thread's peer holds its tid, or 0. The search goes backwards, since in a new pid
     * namespace a tid can equal ART's own small id, which comes just before it.
     */
    private static int artTidOffset() {
        long peer = Native.artPeerOf(Thread.currentThread());
        int tid = Native.currentTid();
        int offset = peer == 0 ? 0 : LAST_ART_TID_OFFSET;
        while (offset > 0 && Native.peekInt(peer + offset) != tid) {
            offset -= 4;
        }
        return offset;
    }
}
