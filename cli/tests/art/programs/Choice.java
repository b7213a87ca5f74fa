import dev.stackbeat.SamplingProfiler;
import java.io.File;

/** Records with the best Java tracer that the process has. */
public final class Choice {
    private Choice() {}

    public static void main(String[] arguments) throws Exception {
        if (!SamplingProfiler.startProfiling(SamplingProfiler.TRACER_JAVA, 10, 100, true, false)) {
            throw new AssertionError("profiling did not start");
        }
        SamplingProfiler.stopProfiling();
        SamplingProfiler.writeTrace(new File("trace.sbt"));
    }
}
