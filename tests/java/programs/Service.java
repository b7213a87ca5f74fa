import dev.stackbeat.ProfilerBuilder;
import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/** Answers each command on its standard input with one line. It uses Stackbeat only if told to. */
public class Service {
    static final Map<String, Worker> WORKERS = new LinkedHashMap<>();
    static ProfilingSession session;
    static volatile long sink;

    static final class Worker extends Thread {
        final Semaphore started = new Semaphore(0);
        String tid;
        long switches;

        Worker(String name) {
            super(name);
            setDaemon(true);
        }

        @Override
        public void run() {
            try {
                tid = Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName().toString();
            } catch (IOException failure) {
                throw new AssertionError(failure);
            }
            started.release();
            idle();
        }

        void idle() {
            while (true) LockSupport.park();
        }

        String status(String key) throws IOException {
            return Files.readAllLines(Paths.get("/proc/self/task", tid, "status")).stream()
                    .filter(line -> line.startsWith(key)).findAny().get().split("\t")[1];
        }

        long countSwitches() throws IOException {
            return Long.parseLong(status("voluntary_ctxt_switches"));
        }

        /** On its way to the wait, a thread may also sleep at a safepoint or for a lock. */
        void awaitAsleep() throws Exception {
            do {
                switches = countSwitches();
                Thread.sleep(1);
            } while (getState() != State.WAITING || !status("State").startsWith("S") || switches != countSwitches());
        }
    }

    static void startPool(String name, int size) throws Exception {
        for (int i = 0; i < size; i++) {
            Worker worker = new Worker(name + "-" + i);
            WORKERS.put(worker.getName(), worker);
            worker.start();
            worker.started.acquire();
            worker.awaitAsleep();
        }
    }

    static int countWoken() throws IOException {
        int woken = 0;
        for (Worker worker : WORKERS.values()) woken += worker.countSwitches() == worker.switches ? 0 : 1;
        return woken;
    }

    /** It reads the CPU clock seldom, as on a busy machine each reading can end its turn before a tick. */
    static void spin() {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + 200_000_000;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) {
            for (long turn = System.nanoTime() + 10_000_000; System.nanoTime() < turn;) sink++;
        }
    }

    static void first() { spin(); }
    static void second() { spin(); }

    static ProfilerBuilder builder(String file) {
        return SamplingProfiler.builder().file(new File(file));
    }

    static native void exitInC();

    @SuppressWarnings("restricted")
    static Object run(String[] words) throws Exception {
        switch (words[0]) {
            case "hello": break;
            case "first": first(); break;
            case "second": second(); break;
            case "pool": startPool(words[1], Integer.parseInt(words[2])); break;
            case "woken": return countWoken();
            case "list": SamplingProfiler.addToWhitelist(WORKERS.get(words[1])); break;
            case "unlist": SamplingProfiler.removeFromWhitelist(WORKERS.get(words[1])); break;
            case "start": session = builder(words[1]).start(); break;
            case "startProfiling": return SamplingProfiler.startProfiling(SamplingProfiler.TRACER_JAVA, 10, 100, true, false);
            case "stopProfiling": SamplingProfiler.stopProfiling(); break;
            case "startWith": session = builder(words[1]).tracers(Integer.parseInt(words[2])).start(); break;
            case "startAll":
                session = builder(words[1]).tracers(Integer.parseInt(words[2])).wallClock(true).wallAllThreads(true).start();
                break;
            case "session":
                ProfilingSession now = SamplingProfiler.getSession();
                String which = now == null ? "none" : now == session ? "same" : "new";
                session = now == null ? session : now;
                return which;
            case "attach": session.attach(new File(words[1])); break;
            case "flush": session.flush(); break;
            case "notes": return session.getNotes();
            case "close": session.close(); break;
            case "write": SamplingProfiler.writeTrace(new File(words[1])); break;
            case "exit": System.exit(0); break;
            case "halt": Runtime.getRuntime().halt(0); break;
            case "exitInC":
                System.load(new File("exit.so").getAbsolutePath());
                exitInC();
                break;
            default: throw new AssertionError(words[0]);
        }
        return "ok";
    }

    public static void main(String[] args) throws Exception {
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            try {
                System.out.println(run(line.split(" ")));
            } catch (IllegalStateException refusal) {
                System.out.println(refusal.getMessage());
            }
        }
    }
}
