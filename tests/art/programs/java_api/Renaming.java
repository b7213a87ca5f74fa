package dev.stackbeat;

/** A worker that takes the name of each task, most of which end before the portable tracer has its answer. */
public class Renaming {
    static void upload(double ms) { Host.burn(ms); }

    static void search(double ms) { Host.burn(ms); }

    static void runTasks() {
        SamplingProfiler.currentTid();
        for (int round = 0; round < 600; round++) {
            double ms = round % 40 == 0 ? 10 : 0.2;
            Thread.currentThread().setName("upload " + round);
            upload(ms);
            Thread.currentThread().setName("search " + round);
            search(ms);
        }
    }

    public static void main(String[] args) throws Exception {
        try (ProfilingSession session = Portable.start("tasks.sbt")) {
            Thread worker = new Thread(Renaming::runTasks);
            worker.start();
            worker.join();
            session.flush();
        }
    }
}
