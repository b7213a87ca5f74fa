package dev.stackbeat;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;

/**
 * Finds the Java thread that has a tid. Java has no call for that, so it goes by the name that the
 * runtime gave the kernel, unless the thread has asked for its own tid. Namesakes pair up in order
 * of age if they share a group and are as many on both sides, and are otherwise not found.
 */
final class ThreadDirectory {
    /** The kernel keeps this many bytes of a name. */
    private static final int NAME_BYTES = 15;
    private static final long RETRY_NS = 1_000_000_000;
    private static final Map<Thread, Integer> CERTAIN = Collections.synchronizedMap(new WeakHashMap<Thread, Integer>());

    private final Map<Integer, Thread> byTid = new HashMap<>();
    private final Set<Integer> notFound = new HashSet<>();
    private long retryAtNs = System.nanoTime();

    /** Returns its tid. */
    static int enterCurrentThread() {
        int tid = Native.currentTid();
        CERTAIN.put(Thread.currentThread(), tid);
        return tid;
    }

    /** Returns null for a thread that is not Java's, or that cannot be told from another. */
    Thread find(int tid) {
        Thread thread = byTid.get(tid);
        if (thread != null && thread.isAlive()) {
            return thread;
        }
        if (System.nanoTime() - retryAtNs > 0) {
            retryAtNs = System.nanoTime() + RETRY_NS;
            notFound.clear();
        }
        if (!notFound.contains(tid)) {
            byTid.remove(tid);
            refresh();
            if (!byTid.containsKey(tid)) {
                notFound.add(tid);
            }
        }
        return byTid.get(tid);
    }

    private void refresh() {
        Map<String, List<Thread>> unpaired = new HashMap<>();
        Map<Thread, Integer> earlier = new HashMap<>();
        for (Map.Entry<Integer, Thread> pair : byTid.entrySet()) {
            earlier.put(pair.getValue(), pair.getKey());
        }
        byTid.clear();
        for (Thread thread : liveThreads()) {
            Integer tid = CERTAIN.containsKey(thread) ? CERTAIN.get(thread) : earlier.get(thread);
            if (tid != null) {
                byTid.put(tid, thread);
            } else {
                byte[] name = thread.getName().getBytes(StandardCharsets.UTF_8);
                listAt(unpaired, asKey(name, Math.min(name.length, NAME_BYTES))).add(thread);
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

    /** Each list is in the order in which the threads started. */
    private Map<String, List<Integer>> unpairedTids() {
        Map<String, List<Integer>> byName = new HashMap<>();
        File[] tasks = new File("/proc/self/task").listFiles();
        for (File task : tasks == null ? new File[0] : tasks) {
            int tid = Integer.parseInt(task.getName());
            if (byTid.containsKey(tid)) {
                continue;
            }
            byte[] line = new byte[NAME_BYTES + 1];
            try (InputStream in = new FileInputStream(new File(task, "comm"))) {
                listAt(byName, asKey(line, Math.max(in.read(line) - 1, 0))).add(tid);
            } catch (IOException ended) {
                continue;
            }
        }
        return byName;
    }

    private static List<Thread> liveThreads() {
        ThreadGroup root = Thread.currentThread().getThreadGroup();
        while (root.getParent() != null) {
            root = root.getParent();
        }
        Thread[] threads = new Thread[root.activeCount() + 64];
        return Arrays.asList(threads).subList(0, root.enumerate(threads));
    }

    /** A name can be cut inside a character, so it is compared as bytes. */
    private static String asKey(byte[] name, int length) {
        return new String(name, 0, length, StandardCharsets.ISO_8859_1);
    }

    private static <T> List<T> listAt(Map<String, List<T>> lists, String key) {
        if (!lists.containsKey(key)) {
            lists.put(key, new ArrayList<T>());
        }
        return lists.get(key);
    }
}
