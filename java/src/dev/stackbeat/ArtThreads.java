package dev.stackbeat;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;

/**
 * ART's threads, by the small id that ART gives each. Its debugger interface takes a stack by that
 * id. Unlike {@link Thread#getStackTrace()}, that needs no {@code Thread}, and up to Android 14 it
 * gives up on a thread that does not stop, where the other aborts the process.
 *
 * <p>An id passes to another thread as soon as its own ends or detaches, so each answer is checked.
 */
final class ArtThreads extends ThreadDirectory {
    /**
     * ART builds a stack on the heap while its thread is suspended. If that is the thread that
     * collects garbage, the two can wait for each other for ever.
     */
    private static final String ART_COLLECTOR = "HeapTaskDaemon";
    /** A listing reads a file for every thread, under a lock of ART's. It gets a twentieth of the time. */
    private static final int LISTING_SHARE = 20;
    private static final long MOST_CREDIT_NS = 20_000_000;
    private static final long LISTING_LIFE_NS = 1_000_000_000;
    private static final long SOONEST_RELISTING_NS = 10_000_000;
    private static final int MOST_MISSING_THREADS = 1024;

    private final Field nativePeer = Thread.class.getDeclaredField("nativePeer");
    private final Method getStackTraceById;
    private final Method getThreadStats;
    private final int tidOffset;
    private final int pid = Native.processId();

    private Map<Thread, Member> members = new IdentityHashMap<>();
    private Map<Integer, Member> membersByTid = new HashMap<>();
    /** The latest listing: the id of every thread, by its tid. */
    private Map<Integer, Integer> listed;
    private long listedAtNs;
    /** When each thread that has run only native code, as far as is known, was first missing from a listing. */
    private final Map<Integer, Long> missingSinceNs = new HashMap<>();
    /** The CPU time that listings may still take. */
    private long creditNs = MOST_CREDIT_NS;
    private long creditedAtNs = System.nanoTime();

    ArtThreads() throws ReflectiveOperationException {
        Class<?> debugger = Class.forName("org.apache.harmony.dalvik.ddmc.DdmVmInternal");
        getStackTraceById = debugger.getMethod("getStackTraceById", int.class);
        getThreadStats = debugger.getMethod("getThreadStats");
        nativePeer.setAccessible(true);
        list();
        tidOffset = findTidOffset();
    }

    /** The tid comes right after the id. */
    private int findTidOffset() throws ReflectiveOperationException {
        long peer = nativePeer.getLong(Thread.currentThread());
        int tid = Native.currentTid();
        for (int offset = 4; offset <= ThreadIds.LAST_ART_TID_OFFSET; offset += 4) {
            if (Native.peekInt(peer + offset) == tid && isListedAs(tid, Native.peekInt(peer + offset - 4))) {
                return offset;
            }
        }
        throw new NoSuchFieldException("art::Thread has no tid where it is expected");
    }

    @Override
    Entry find(int tid) throws ReflectiveOperationException {
        Member member = membersByTid.get(tid);
        if (member == null || !member.isAttached()) {
            findMembers();
            member = membersByTid.get(tid);
        }
        if (member != null) {
            return member.thread.getName().equals(ART_COLLECTOR) ? null : member;
        }
        return findOutsider(tid);
    }

    private Entry findOutsider(int tid) throws ReflectiveOperationException {
        long ageNs = System.nanoTime() - listedAtNs;
        // A new thread may be about to attach. The longer it has not, the more seldom that is checked.
        Long sinceNs = missingSinceNs.get(tid);
        boolean isDue = sinceNs == null || ageNs > SOONEST_RELISTING_NS + listedAtNs - sinceNs;
        if (ageNs > LISTING_LIFE_NS || !listed.containsKey(tid) && isDue) {
            if (!canAffordListing()) {
                return null;
            }
            list();
        }
        if (!listed.containsKey(tid)) {
            if (sinceNs == null) {
                if (missingSinceNs.size() >= MOST_MISSING_THREADS) {
                    missingSinceNs.clear();
                }
                missingSinceNs.put(tid, listedAtNs);
            }
            return null;
        }
        return new Outsider(tid, listed.get(tid));
    }

    private void findMembers() throws IllegalAccessException {
        Map<Thread, Member> found = new IdentityHashMap<>();
        membersByTid = new HashMap<>();
        for (Thread thread : threadsInGroups()) {
            Member member = members.containsKey(thread) ? members.get(thread) : new Member(thread);
            // A thread that is still starting lacks one of the two.
            if (member.id != 0 && member.tid != 0 && member.isAttached()) {
                found.put(thread, member);
                membersByTid.put(member.tid, member);
            }
        }
        members = found;
    }

    private boolean canAffordListing() {
        long nowNs = System.nanoTime();
        creditNs = Math.min(creditNs + (nowNs - creditedAtNs) / LISTING_SHARE, MOST_CREDIT_NS);
        creditedAtNs = nowNs;
        return creditNs > 0;
    }

    /** The header gives its own length and that of an entry. An entry starts with an id, a state and a tid. */
    private void list() throws ReflectiveOperationException {
        long startNs = Native.threadCpuNs();
        ByteBuffer table = ByteBuffer.wrap((byte[]) getThreadStats.invoke(null));
        listed = new HashMap<>();
        for (int entry = table.get(0); entry < table.limit(); entry += table.get(1)) {
            listed.put(table.getInt(entry + 5), table.getInt(entry));
        }
        listedAtNs = System.nanoTime();
        creditNs -= Native.threadCpuNs() - startNs;
    }

    private boolean isListedAs(int tid, int id) {
        return Integer.valueOf(id).equals(listed.get(tid));
    }

    /** A thread that is in a group. Its {@code Thread} tells cheaply whether it still has its id. */
    private final class Member implements Entry {
        final Thread thread;
        final long peer;
        final int id;
        final int tid;

        Member(Thread thread) throws IllegalAccessException {
            this.thread = thread;
            peer = nativePeer.getLong(thread);
            id = peer == 0 ? 0 : Native.peekInt(peer + tidOffset - 4);
            tid = peer == 0 ? 0 : Native.peekInt(peer + tidOffset);
        }

        /** ART clears the field before it frees the peer or the id. */
        boolean isAttached() throws IllegalAccessException {
            return nativePeer.getLong(thread) == peer;
        }

        @Override
        public StackTraceElement[] takeStack() throws ReflectiveOperationException {
            return (StackTraceElement[]) getStackTraceById.invoke(null, id);
        }

        @Override
        public boolean isStillRight() throws IllegalAccessException {
            return isAttached();
        }
    }

    /** A thread that is in no group. Only another listing tells whether it still has its id. */
    private final class Outsider implements Entry {
        final int tid;
        final int id;
        /** The main thread and Binder's never detach. */
        final boolean keepsItsId;

        Outsider(int tid, int id) {
            this.tid = tid;
            this.id = id;
            keepsItsId = tid == pid || ThreadsByName.kernelName(tid).startsWith("Binder:");
        }

        @Override
        public StackTraceElement[] takeStack() throws ReflectiveOperationException {
            return keepsItsId || canAffordListing() ? (StackTraceElement[]) getStackTraceById.invoke(null, id) : null;
        }

        @Override
        public boolean isStillRight() throws ReflectiveOperationException {
            if (!keepsItsId) {
                list();
            }
            return isListedAs(tid, id);
        }
    }
}
