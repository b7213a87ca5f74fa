package dev.stackbeat.benchmark;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** The parameters' values for one benchmark, as text, and the names that they give it. */
final class Parameters {
    static final Parameters NONE = new Parameters(Collections.emptyMap());

    /** By name, the outermost first. */
    final Map<String, String> values;

    private Parameters(Map<String, String> values) {
        this.values = values;
    }

    /** An array's own text differs from one process to the next, so its elements stand for it. */
    static String textOf(Object value) {
        String bracketed = Arrays.deepToString(new Object[] {value});
        return bracketed.substring(1, bracketed.length() - 1);
    }

    Parameters with(String name, String value) {
        Map<String, String> more = new LinkedHashMap<>(values);
        more.put(name, value);
        return new Parameters(more);
    }

    /** Such as {@code sort[size=10,order=random]}. */
    String fullName(String benchmark) {
        return values.isEmpty() ? benchmark : benchmark + "[" + joined("=", ",") + "]";
    }

    /** Such as {@code sort_size_10_order_random}. It is not yet safe as a file's name. */
    String fileLabel(String benchmark) {
        return values.isEmpty() ? benchmark : benchmark + "_" + joined("_", "_");
    }

    private String joined(String afterName, String betweenPairs) {
        StringBuilder text = new StringBuilder();
        for (Map.Entry<String, String> pair : values.entrySet()) {
            text.append(betweenPairs).append(pair.getKey()).append(afterName).append(pair.getValue());
        }
        return text.substring(betweenPairs.length());
    }
}
