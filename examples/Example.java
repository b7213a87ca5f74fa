import static dev.stackbeat.SamplingProfiler.*;

public class Example {
    public static void main(String[] args) throws Exception {
        startProfiling(TRACER_JAVA | TRACER_NATIVE, 10, 100, true, false);
        System.out.println(java.math.BigInteger.valueOf(7).pow(1_000_000).toString().length());
        stopProfiling();
        writeTrace(new java.io.File("example.sbt"));
    }
}
