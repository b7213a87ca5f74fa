package dev.stackbeat;

import static dev.stackbeat.SamplingProfiler.*;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileReader;
import java.io.IOException;
import java.util.concurrent.Semaphore;

/**
 * Puts threads of one name on the whitelist by their {@code Thread}, on HotSpot or ART. Prints the tids
 * that listed.sbt must have wall samples of, and then some that all.sbt must.
 */
public class Namesakes {
    static final class Twin extends Thread {
        /** A field of a subclass must not pass for the runtime's. */
        long eetop = 1, nativePeer = 1;
        final Semaphore started = new Semaphore(0), released = new Semaphore(0);
        int tid;

        Twin() {
            super("twin");
            setDaemon(true);
        }

        @Override
        public void run() {
            try (BufferedReader status = new BufferedReader(new FileReader("/proc/thread-self/stat"))) {
                tid = Integer.parseInt(status.readLine().split(" ")[0]);
            } catch (IOException failure) {
                throw new AssertionError(failure);
            }
            started.release();
            released.acquireUninterruptibly();
        }

        int awaitTid() {
            started.acquireUninterruptibly();
            started.release();
            return tid;
        }
    }

    static Twin started() {
        Twin twin = new Twin();
        twin.start();
        return twin;
    }

    static void refuses(Thread thread, String cause) {
        for (boolean adds : new boolean[] {true, false}) {
            try {
                if (adds) addToWhitelist(thread);
                else removeFromWhitelist(thread);
                throw new AssertionError("no refusal for: " + cause);
            } catch (IllegalArgumentException refusal) {
                if (!refusal.getMessage().contains(cause)) throw refusal;
            }
        }
    }

    static void checkThreadsWithNoTid() throws Exception {
        refuses(null, "null");
        refuses(new Twin(), "\"twin\" has not started");
        Twin ended = started();
        ended.released.release();
        ended.join();
        addToWhitelist(ended);
        removeFromWhitelist(ended);
        try {
            Runnable nothing = () -> {};
            refuses((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, nothing), "virtual");
        } catch (NoSuchMethodException | java.lang.reflect.InvocationTargetException noVirtualThreads) {
            return;
        }
    }

    /** The runtime frees what is being read, and gives that memory to the next thread. */
    static void checkEndingThreadsGiveNoOtherTid() {
        for (int i = 0; i < 300; i++) {
            Twin twin = new Twin();
            twin.released.release();
            twin.start();
            for (int tid = ThreadIds.of(twin); tid != ThreadIds.ENDED; tid = ThreadIds.of(twin)) {
                if (tid != twin.awaitTid()) throw new AssertionError(tid + " is not " + twin.tid);
                addToWhitelist(twin);
            }
        }
    }

    static void record(ProfilingSession session, String file) throws Exception {
        session.flush();
        session.attach(new File(file));
        Thread.sleep(100);
        session.close();
    }

    static void listSome() throws Exception {
        StringBuilder tids = new StringBuilder();
        Twin early = started();
        addToWhitelist(early);
        tids.append(early.awaitTid());
        ProfilingSession session = builder().wallClock(true).start();
        checkThreadsWithNoTid();
        checkEndingThreadsGiveNoOtherTid();
        Thread main = Thread.currentThread();
        Thread other = new Thread(() -> removeFromWhitelist(main));
        other.start();
        other.join();
        for (int i = 0; i < 60; i++) {
            // The thread may not have run yet.
            Twin twin = started();
            if (i % 3 != 0) addToWhitelist(twin);
            if (i % 3 == 1) removeFromWhitelist(twin);
            if (i % 3 == 2) tids.append(' ').append(twin.awaitTid());
        }
        record(session, "listed.sbt");
        System.out.println(tids);
    }

    static void listAll() throws Exception {
        Twin early = started();
        ProfilingSession session = builder().wallClock(true).wallAllThreads(true).start();
        Twin late = started();
        System.out.println(early.awaitTid() + " " + late.awaitTid());
        // On ART a scan must find the thread, and this makes one.
        session.sampleAllThreads(0);
        record(session, "all.sbt");
    }

    public static void main(String[] args) throws Exception {
        checkThreadsWithNoTid();
        listSome();
        listAll();
    }
}
