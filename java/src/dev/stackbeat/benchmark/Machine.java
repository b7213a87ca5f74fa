package dev.stackbeat.benchmark;

import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.util.Map;

/** Describes the device, with every member that androidx.benchmark's readers require. */
final class Machine {
    private static final String UNKNOWN = "unknown";

    private Machine() {}

    static Map<String, Object> context() {
        int cores = Runtime.getRuntime().availableProcessors();
        long fastestHz = -1;
        for (int core = 0; core < cores; core++) {
            String path = "/sys/devices/system/cpu/cpu" + core + "/cpufreq/cpuinfo_max_freq";
            fastestHz = Math.max(fastestHz, firstNumber(path, 1000));
        }
        return Json.object(
                "build", build(),
                "cpuCoreCount", cores,
                "cpuLocked", false,
                "cpuMaxFreqHz", fastestHz,
                "memTotalBytes", firstNumber("/proc/meminfo", 1024),
                "sustainedPerformanceModeEnabled", false,
                "artMainlineVersion", -1,
                "osCodenameAbbreviated", UNKNOWN,
                "compilationMode", UNKNOWN,
                "payload", Json.object());
    }

    /** Off Android, the JVM stands in for the build. */
    private static Map<String, Object> build() {
        return Json.object(
                "brand", android("Build", "BRAND", property("java.vendor")),
                "device", android("Build", "DEVICE", property("os.arch")),
                "fingerprint", android("Build", "FINGERPRINT", property("os.name") + " " + property("os.version")),
                "id", android("Build", "ID", property("java.vm.version")),
                "model", android("Build", "MODEL", property("java.vm.name")),
                "type", android("Build", "TYPE", "jvm"),
                "version", Json.object(
                        "codename", android("Build$VERSION", "CODENAME", property("java.version")),
                        "sdk", android("Build$VERSION", "SDK_INT", 0)));
    }

    private static String property(String name) {
        return System.getProperty(name, UNKNOWN);
    }

    private static Object android(String type, String field, Object elsewhere) {
        try {
            Object value = Class.forName("android.os." + type).getField(field).get(null);
            return value != null ? value : elsewhere;
        } catch (ReflectiveOperationException notAndroid) {
            return elsewhere;
        }
    }

    /** The number on a file's first line times the unit, or -1. */
    private static long firstNumber(String path, long unit) {
        try (BufferedReader file = new BufferedReader(new FileReader(path))) {
            return Long.parseLong(String.valueOf(file.readLine()).replaceAll("\\D", "")) * unit;
        } catch (IOException | NumberFormatException | SecurityException unreadable) {
            return -1;
        }
    }
}
