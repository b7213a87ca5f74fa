import dev.stackbeat.ProfilerBuilder;
import dev.stackbeat.SamplingProfiler;
import dev.stackbeat.Startup;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Collections;

/** `Options FRONT [NAME VALUE]` works under one option, and prints what shows its effect. */
public class Options {
    static volatile long sink;

    /** It reads the CPU clock seldom, as on a busy machine each reading can end its turn before a tick. */
    static void work() {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + 300_000_000;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 2_000_000; i++) sink++;
        }
    }

    /** The logger never runs, so each sample keeps its slot until the end. */
    static void startBuilder(String name, String value) throws Exception {
        ProfilerBuilder builder = SamplingProfiler.builder().lendLoggerThread(true);
        if (name.equals("signal")) builder.signal(Integer.parseInt(value));
        if (name.equals("slots")) builder.slots(Integer.parseInt(value));
        builder.start();
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("builder")) {
            startBuilder(args[1], args[2]);
        } else if (args[0].equals("manifest")) {
            if (!Startup.start(new File("rings"), "app", Collections.singletonMap(args[1], args[2]))) System.exit(1);
        }
        work();
        for (String line : Files.readAllLines(Paths.get("/proc/self/status"))) {
            if (line.startsWith("SigCgt:")) {
                // The kernel gives the signals that have a handler as a mask, in which signal 1 is bit 0.
                System.out.println("truth handled " + (Long.parseUnsignedLong(line.substring(7).trim(), 16) & 0xffffffffL));
            }
        }
        System.out.println("truth misses " + SamplingProfiler.getCounters().getSlotMisses());
        if (!args[0].equals("agent")) {
            SamplingProfiler.stopProfiling();
            SamplingProfiler.writeTrace(new File("trace.sbt"));
        }
    }
}
