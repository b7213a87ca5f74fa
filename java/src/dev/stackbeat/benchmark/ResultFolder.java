package dev.stackbeat.benchmark;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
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
        File canonical = folder.getCanonicalFile();
        synchronized (OPEN) {
            if (!OPEN.containsKey(canonical)) {
                OPEN.put(canonical, new ResultFolder(canonical));
            }
            return OPEN.get(canonical);
        }
    }

    /** Claims a benchmark's name, and returns the file for its profile. */
    synchronized File claim(String className, String name) {
        if (!names.add(Arrays.asList(className, name))) {
            throw new IllegalArgumentException(className + " has a benchmark named \"" + name + "\" already");
        }
        String safe = (className + "_" + name).replaceAll("[^A-Za-z0-9._-]", "_");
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

    synchronized void addFailure(String className, String name, Throwable cause) {
        failures.add(Json.object("name", name, "className", className, "error", cause.toString()));
    }

    /** An earlier file is replaced only by a whole one. */
    synchronized void save() throws IOException {
        File whole = new File(folder, "benchmarkData.json");
        File partial = new File(whole + ".partial");
        String text = Json.text(Json.object("context", context, "benchmarks", benchmarks, "failures", failures));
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
