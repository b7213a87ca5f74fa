package dev.stackbeat;

import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;

/**
 * Adds Java frames on any runtime. Timers still decide when a thread is sampled and what that
 * weighs; this thread is then woken, and asks the runtime for that thread's stack.
 */
final class PortableTracer implements Runnable {
    private final Thread helper = new Thread(this, "stackbeat-java");
    private final ThreadDirectory threads = new ThreadDirectory();
    private volatile boolean stopping;

    private PortableTracer() {}

    static PortableTracer start() {
        PortableTracer tracer = new PortableTracer();
        tracer.helper.setDaemon(true);
        tracer.helper.start();
        return tracer;
    }

    @Override
    public void run() {
        while (!stopping) {
            try {
                for (String item : Native.items(Native.awaitSamples())) {
                    int tid = Integer.parseInt(item);
                    Native.completeSamples(tid, framesOf(threads.find(tid)));
                }
            } catch (IllegalStateException jvmIsExiting) {
                stopping = true;
            } catch (OutOfMemoryError passing) {
                // The samples wait, and any that find no slot meanwhile are counted.
                LockSupport.parkNanos(100_000_000);
            }
        }
    }

    private byte[] framesOf(Thread thread) {
        StringBuilder list = new StringBuilder();
        if (thread != null && thread != helper) {
            for (StackTraceElement frame : thread.getStackTrace()) {
                String file = frame.getFileName();
                add(list, frame.getClassName());
                add(list, frame.getMethodName());
                add(list, file == null ? "" : file);
                add(list, Integer.toString(Math.max(frame.getLineNumber(), 0)));
            }
        }
        return list.toString().getBytes(StandardCharsets.UTF_8);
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
