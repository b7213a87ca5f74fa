package dev.stackbeat.benchmark;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** All that this process has measured into one folder. The JSON is written anew after each benchmark. */
final class ResultFolder {
    private static final int LONGEST_STEM = 200;
    private static final String RESULTS = "benchmarkData.json";
    /** Holds the context, which comes before the benchmarks. */
    private static final int HEAD_BYTES = 16 << 10;
    private static final Map<File, ResultFolder> OPEN = new HashMap<>();

    private final File folder;
    private final Map<String, Object> context = Machine.context();
    private final List<Object> benchmarks = new ArrayList<>();
    private final List<Object> failures = new ArrayList<>();
    private final Set<List<String>> names = new HashSet<>();
    /** In lower case, since Android's shared storage ignores case. */
    private final Set<String> stems = new HashSet<>();

    private ResultFolder(File folder) {
        this.folder = folder;
    }

    static ResultFolder open(File folder) throws IOException {
        if (!folder.mkdirs() && !folder.isDirectory()) {
            throw new IOException("cannot make the folder " + folder);
        }
        if (!folder.canWrite()) {
            throw new IOException("cannot write in the folder " + folder);
        }
        checkReplaceable(new File(folder, RESULTS));
        File canonical = folder.getCanonicalFile();
        synchronized (OPEN) {
            if (!OPEN.containsKey(canonical)) {
                OPEN.put(canonical, new ResultFolder(canonical));
            }
            return OPEN.get(canonical);
        }
    }

    private static void checkReplaceable(File file) throws IOException {
        byte[] head = new byte[(int) Math.min(file.length(), HEAD_BYTES)];
        if (head.length == 0) {
            return;
        }
        try (RandomAccessFile in = new RandomAccessFile(file, "r")) {
            in.readFully(head);
        }
        String text = new String(head, StandardCharsets.US_ASCII).replaceAll("\\s", "");
        if (!text.startsWith("{\"context\":{") || !text.contains("\"benchmarks\":[")) {
            throw new IOException(file + " exists and holds no benchmark results; remove it, or choose another folder");
        }
    }

    /** Claims a benchmark's name, and returns the file for its profile. */
    synchronized File claim(String className, String benchmark, Parameters parameters) {
        String name = parameters.fullName(benchmark);
        if (!names.add(Arrays.asList(className, name))) {
            throw new IllegalArgumentException(className + " has a benchmark named \"" + name + "\" already");
        }
        String safe = (className + "_" + parameters.fileLabel(benchmark)).replaceAll("[^A-Za-z0-9._-]", "_");
        String first = safe.substring(0, Math.min(safe.length(), LONGEST_STEM));
        String stem = first;
        for (int number = 2; !stems.add(stem.toLowerCase(Locale.ROOT)); number++) {
            stem = first + "-" + number;
        }
        return new File(folder, stem + ".sbt");
    }

    synchronized void addResult(Map<String, Object> result) {
        benchmarks.add(result);
    }

    synchronized void addFailure(String className, String name, Parameters parameters, Throwable cause) {
        failures.add(Json.object("name", name, "params", parameters.values, "className", className, "error", cause.toString()));
    }

    /** Earlier results are replaced only by whole ones. */
    synchronized void save() throws IOException {
        File whole = new File(folder, RESULTS);
        checkReplaceable(whole);
        String text = Json.text(Json.object("context", context, "benchmarks", benchmarks, "failures", failures));
        File partial = File.createTempFile(RESULTS, ".partial", folder);
        try {
            try (OutputStream out = new FileOutputStream(partial)) {
                out.write(text.getBytes(StandardCharsets.US_ASCII));
            }
            if (!partial.renameTo(whole)) {
                throw new IOException("cannot replace " + whole);
            }
        } finally {
            partial.delete();
        }
    }
}
