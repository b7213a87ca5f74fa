import dev.stackbeat.benchmark.Benchmarks;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.regex.Pattern;

/** Benchmarks that run unchanged on the JVM and on Android. */
public final class TextBenchmarks {
    private final Pattern spaces = Pattern.compile("\\s+");
    private final String text;
    private final String[] words;

    private TextBenchmarks() {
        Random random = new Random(1);
        StringBuilder builder = new StringBuilder();
        for (int i = 0; i < 2000; i++) {
            builder.append(Integer.toString(random.nextInt(500) * 7919, 36)).append(' ');
        }
        text = builder.toString();
        words = spaces.split(text);
    }

    private Map<String, Integer> countWords() {
        Map<String, Integer> counts = new HashMap<>();
        for (String word : words) {
            Integer count = counts.get(word);
            counts.put(word, count == null ? 1 : count + 1);
        }
        return counts;
    }

    private static String[] sort(String[] words) {
        Arrays.sort(words);
        return words;
    }

    private long sumWords() {
        long sum = 0;
        for (String word : words) {
            sum += Long.parseLong(word, 36);
        }
        return sum;
    }

    public static void run(File folder) throws IOException {
        TextBenchmarks input = new TextBenchmarks();
        try (Benchmarks benchmarks = new Benchmarks(TextBenchmarks.class, folder)) {
            benchmarks.measure("split", () -> input.spaces.split(input.text));
            benchmarks.measure("count", input::countWords);
            benchmarks.measure("sort", () -> input.words.clone(), TextBenchmarks::sort);
            benchmarks.measureLong("sum", input::sumWords);
            benchmarks.forEach("words", Arrays.asList(10, 1000), count -> {
                String[] first = Arrays.copyOf(input.words, count);
                benchmarks.measure("list", () -> Arrays.toString(first));
            });
        }
    }

    public static void main(String[] arguments) throws IOException {
        run(new File(arguments[0]));
    }
}
