package dev.stackbeat;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * For any runtime but ART. Goes by the name that the runtime gave the kernel, unless the thread has
 * asked for its own tid. Namesakes pair up in order of age if they share a group and are as many on
 * both sides, and are otherwise not found.
 */
final class ThreadsByName extends ThreadDirectory {
    /** The kernel keeps this many bytes of a name. */
    private static final int NAME_BYTES = 15;
    private static final long SHORTEST_PAUSE_NS = 10_000_000;
    private static final long LONGEST_PAUSE_NS = 2_000_000_000;
    private static final int MOST_MISSES = 1024;
    private static final Map<Thread, Integer> CERTAIN = Collections.synchronizedMap(new WeakHashMap<Thread, Integer>());

    private final int pid = Native.processId();
    private final ThreadDumps dumps = new ThreadDumps();
    private final Map<Integer, Thread> byTid = new HashMap<>();
    private final Map<Integer, Miss> misses = new HashMap<>();

    /** Returns its tid. */
    static int enterCurrentThread() {
        int tid = Native.currentTid();
        CERTAIN.put(Thread.currentThread(), tid);
        return tid;
    }

    /** Returns 0 unless the thread has entered itself. */
    static int enteredTid(Thread thread) {
        Integer tid = CERTAIN.get(thread);
        return tid == null ? 0 : tid;
    }

    @Override
    Entry find(int tid) {
        final Thread thread = findThread(tid);
        if (thread == null) {
            return null;
        }
        return new Entry() {
            @Override
            public StackTraceElement[] takeStack() throws ReflectiveOperationException {
                return dumps.stackOf(thread);
            }

            @Override
            public boolean isStillRight() {
                return thread.isAlive();
            }
        };
    }

    private Thread findThread(int tid) {
        Thread thread = byTid.get(tid);
        if (thread != null && thread.isAlive()) {
            return thread;
        }
        // A new thread, or a namesake of one, may be found a moment later. A native thread never is.
        Miss miss = misses.get(tid);
        if (miss != null && System.nanoTime() - miss.atNs < miss.pauseNs) {
            return null;
        }
        refresh();
        if (byTid.containsKey(tid)) {
            misses.remove(tid);
        } else {
            if (misses.size() >= MOST_MISSES) {
                misses.clear();
            }
            misses.put(tid, new Miss(miss == null ? SHORTEST_PAUSE_NS : Math.min(4 * miss.pauseNs, LONGEST_PAUSE_NS)));
        }
        return byTid.get(tid);
    }

    /** A search that failed, and how long the next one waits. */
    private static final class Miss {
        final long atNs = System.nanoTime();
        final long pauseNs;

        Miss(long pauseNs) {
            this.pauseNs = pauseNs;
        }
    }

    private void refresh() {
        Map<Thread, Integer> known = new HashMap<>();
        for (Map.Entry<Integer, Thread> pair : byTid.entrySet()) {
            known.put(pair.getValue(), pair.getKey());
        }
        synchronized (CERTAIN) {
            known.putAll(CERTAIN);
        }
        byTid.clear();
        for (Map.Entry<Thread, Integer> pair : known.entrySet()) {
            if (pair.getKey().isAlive()) {
                byTid.put(pair.getValue(), pair.getKey());
            }
        }
        Map<String, List<Thread>> unpaired = new HashMap<>();
        for (Thread thread : threadsInGroups()) {
            if (known.containsKey(thread)) {
                continue;
            }
            if (!Platform.isMainThread(thread)) {
                listAt(unpaired, expectedKernelName(thread.getName())).add(thread);
            } else if (System.getProperty("sun.java.launcher") != null) {
                // The launcher runs main on a second thread, which keeps the program's name.
                listAt(unpaired, kernelName(pid)).add(thread);
            }
        }
        for (Map.Entry<String, List<Integer>> namesakes : unpairedTids().entrySet()) {
            List<Integer> tids = namesakes.getValue();
            List<Thread> threads = listAt(unpaired, namesakes.getKey());
            boolean pairUp = tids.size() == threads.size() && areInOrderOfStart(threads);
            for (int i = 0; pairUp && i < tids.size(); i++) {
                byTid.put(tids.get(i), threads.get(i));
            }
        }
    }

    /** Threads are listed group by group, and in order only within each. */
    private static boolean areInOrderOfStart(List<Thread> threads) {
        for (Thread thread : threads) {
            if (thread.getThreadGroup() != threads.get(0).getThreadGroup()) {
                return false;
            }
        }
        return true;
    }

    /** Each list is in the order in which the threads started. The first thread has the process's name. */
    private Map<String, List<Integer>> unpairedTids() {
        Map<String, List<Integer>> byName = new HashMap<>();
        String[] tasks = new File("/proc/self/task").list();
        for (String task : tasks == null ? new String[0] : tasks) {
            int tid = Integer.parseInt(task);
            if (tid != pid && !byTid.containsKey(tid)) {
                listAt(byName, kernelName(tid)).add(tid);
            }
        }
        return byName;
    }

    /** Empty if the thread has ended. */
    static String kernelName(int tid) {
        byte[] line = new byte[NAME_BYTES + 1];
        try (InputStream in = new FileInputStream("/proc/self/task/" + tid + "/comm")) {
            return asKey(line, Math.max(in.read(line) - 1, 0));
        } catch (IOException ended) {
            return "";
        }
    }

    private static String expectedKernelName(String name) {
        byte[] encoded = name.getBytes(StandardCharsets.UTF_8);
        return asKey(encoded, Math.min(encoded.length, NAME_BYTES));
    }

    /** A name can be cut inside a character, so it is compared with one character for each byte. */
    private static String asKey(byte[] name, int length) {
        char[] key = new char[length];
        for (int i = 0; i < length; i++) {
            key[i] = (char) (name[i] & 0xff);
        }
        return new String(key);
    }

    private static <T> List<T> listAt(Map<String, List<T>> lists, String key) {
        if (!lists.containsKey(key)) {
            lists.put(key, new ArrayList<T>());
        }
        return lists.get(key);
    }
}
