package dev.stackbeat.benchmark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** A summary of one or more runs' times or allocations. */
final class Statistics {
    final double minimum;
    final double maximum;
    final double median;
    /** The sample's standard deviation over its mean. */
    final double coefficientOfVariation;
    private final List<Double> values;

    Statistics(List<Double> values) {
        this.values = values;
        List<Double> sorted = new ArrayList<>(values);
        Collections.sort(sorted);
        int count = sorted.size();
        minimum = sorted.get(0);
        maximum = sorted.get(count - 1);
        median = (sorted.get((count - 1) / 2) + sorted.get(count / 2)) / 2;
        double mean = 0;
        for (double value : sorted) {
            mean += value / count;
        }
        double squares = 0;
        for (double value : sorted) {
            squares += (value - mean) * (value - mean);
        }
        coefficientOfVariation = minimum == maximum ? 0 : Math.sqrt(squares / (count - 1)) / mean;
    }

    Map<String, Object> toJson() {
        return Json.object(
                "minimum", minimum,
                "maximum", maximum,
                "median", median,
                "coefficientOfVariation", coefficientOfVariation,
                "runs", values);
    }
}
