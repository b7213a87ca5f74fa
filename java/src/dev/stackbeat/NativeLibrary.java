package dev.stackbeat;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/** Finds and loads the native library. */
final class NativeLibrary {
    private static final String PROPERTY = "stackbeat.library";
    private static volatile boolean loaded;

    private NativeLibrary() {}

    /** Not in a static initialiser, which would report the cause only the first time. */
    static void load() {
        if (!loaded) {
            loadOnce();
        }
    }

    private static synchronized void loadOnce() {
        List<String> tried = new ArrayList<>();
        String chosen = System.getProperty(PROPERTY);
        loaded = loaded || (chosen != null ? loadFile(new File(chosen), tried) : search(tried));
        if (!loaded) {
            StringBuilder message = new StringBuilder("cannot load Stackbeat's native library. Tried:");
            for (String attempt : tried) {
                message.append("\n  ").append(attempt);
            }
            message.append("\nSet the property " + PROPERTY + " to the path of libstackbeat.so.");
            throw new UnsatisfiedLinkError(message.toString());
        }
    }

    private static boolean search(List<String> tried) {
        // An app's class loader knows where its libraries are, even inside the APK.
        boolean isAndroid = "Dalvik".equals(System.getProperty("java.vm.name"));
        return (!isAndroid && (shareLoadedCopy(tried) || loadFromJar(tried))) || loadFromLibraryPath(tried);
    }

    private static boolean loadFile(File file, List<String> tried) {
        try {
            System.load(file.getAbsolutePath());
            return true;
        } catch (UnsatisfiedLinkError | SecurityException failure) {
            tried.add(file + ": " + failure.getMessage());
            return false;
        }
    }

    /** The agent, or native code, may have loaded the library. A second copy would be a second profiler. */
    private static boolean shareLoadedCopy(List<String> tried) {
        try (BufferedReader maps = new BufferedReader(new FileReader("/proc/self/maps"))) {
            for (String line = maps.readLine(); line != null; line = maps.readLine()) {
                if (line.endsWith("/libstackbeat.so")) {
                    return loadFile(new File(line.substring(line.indexOf('/'))), tried);
                }
            }
            return false;
        } catch (IOException | SecurityException unreadable) {
            return false;
        }
    }

    private static boolean loadFromLibraryPath(List<String> tried) {
        try {
            System.loadLibrary("stackbeat");
            return true;
        } catch (UnsatisfiedLinkError | SecurityException failure) {
            tried.add("the library path " + System.getProperty("java.library.path") + ": " + failure.getMessage());
            return false;
        }
    }

    private static boolean loadFromJar(List<String> tried) {
        String architecture = System.getProperty("os.arch").replace("amd64", "x86_64");
        String resource = "/dev/stackbeat/linux-" + architecture + "/libstackbeat.so";
        if (NativeLibrary.class.getResource(resource) == null) {
            tried.add("the resource " + resource + ": there is none");
            return false;
        }
        // The temporary folder may be mounted noexec.
        for (String folder : new String[] {"java.io.tmpdir", "user.home", "user.dir"}) {
            if (unpackAndLoad(resource, new File(System.getProperty(folder, ".")), tried)) {
                return true;
            }
        }
        return false;
    }

    private static boolean unpackAndLoad(String resource, File parent, List<String> tried) {
        File folder = new File(parent, ".stackbeat-" + UUID.randomUUID());
        File copy = new File(folder, "libstackbeat.so");
        try {
            if (!folder.mkdir() || !folder.setWritable(false, false) || !folder.setWritable(true, true)) {
                throw new IOException("cannot make a private folder");
            }
            try (InputStream in = NativeLibrary.class.getResourceAsStream(resource);
                    OutputStream out = new FileOutputStream(copy)) {
                byte[] buffer = new byte[65536];
                for (int length = in.read(buffer); length >= 0; length = in.read(buffer)) {
                    out.write(buffer, 0, length);
                }
            }
            return loadFile(copy, tried);
        } catch (IOException | SecurityException failure) {
            tried.add("a copy in " + parent + ": " + failure.getMessage());
            return false;
        } finally {
            copy.delete();
            folder.delete();
        }
    }
}
