package dev.stackbeat;

import java.io.File;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The native library's methods. Lists cross as bytes, with a zero after each item. */
final class Native {
    static final int TRACER_NATIVE = 1;
    static final int TRACER_HOTSPOT = 2;
    static final int TRACER_PORTABLE = 4;

    static final int CPU = 1;
    static final int WALL = 2;
    static final int PRECISE = 4;
    static final int LEND_LOGGER_THREAD = 8;

    private Native() {}

    static native boolean hasHotSpotTracer();

    static native void start(
            int tracers, int flags, long intervalNs, int detectMs, int depth, byte[] files, byte[] rings)
            throws IOException;

    static native void stop() throws IOException;

    static native int currentTid();

    static native void setWhitelisted(int tid, boolean listed);

    static native void resetNames();

    static native void flush();

    static native void runLogger();

    /** Names and values, in turn. */
    static native byte[] counters();

    static native byte[] notes();

    static native long attachFile(byte[] path) throws IOException;

    static native long attachRing(long ring);

    static native void detach(long buffer) throws IOException;

    static native long newRing(int bytes);

    static native void saveRing(long ring, byte[] path) throws IOException;

    static native void freeRing(long ring);

    /** The threads whose samples wait for Java frames. It sleeps a while if there are none. */
    static native byte[] awaitSamples();

    static native void interruptWait();

    /** Each frame is a class, a method, a file and a line. */
    static native void completeSamples(int tid, byte[] frames);

    static List<String> items(byte[] list) {
        List<String> items = new ArrayList<>();
        for (int start = 0, end = 0; end < list.length; end++) {
            if (list[end] == 0) {
                items.add(new String(list, start, end - start, StandardCharsets.UTF_8));
                start = end + 1;
            }
        }
        return items;
    }

    static String checkedPath(File file) {
        Arguments.check(file != null, "the file is null");
        Arguments.check(file.getPath().indexOf(0) < 0, "the file's name holds a NUL character");
        return file.getAbsolutePath();
    }

    /** Encodes a path as the runtime's own file classes do. */
    static byte[] pathBytes(String path) {
        return path.getBytes(Charset.forName(System.getProperty("sun.jnu.encoding", "UTF-8")));
    }
}
