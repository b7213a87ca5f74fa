package dev.stackbeat.sample;

import android.app.Activity;
import android.os.Bundle;
import android.widget.Button;
import android.widget.LinearLayout;
import android.widget.TextView;
import dev.stackbeat.SamplingProfiler;
import dev.stackbeat.Startup;
import java.io.File;
import java.io.IOException;
import java.math.BigInteger;

/** The manifest starts profiling. This saves the running trace, and after a crash the one that led to it. */
public final class MainActivity extends Activity {
    private TextView status;

    @Override
    protected void onCreate(Bundle state) {
        super.onCreate(state);
        LinearLayout column = new LinearLayout(this);
        column.setOrientation(LinearLayout.VERTICAL);
        column.setFitsSystemWindows(true);
        column.addView(button("Work, and save a trace", this::workAndSave));
        column.addView(button("Work, and crash", MainActivity::workAndCrash));
        status = new TextView(this);
        status.setText(SamplingProfiler.getLastStartFailure());
        column.addView(status);
        setContentView(column);
        new Thread(this::savePreviousRun, "saver").start();
    }

    private Button button(String label, Runnable action) {
        Button button = new Button(this);
        button.setText(label);
        button.setOnClickListener(view -> new Thread(action, "worker").start());
        return button;
    }

    private static void work() {
        BigInteger prime = BigInteger.ONE.shiftLeft(512);
        for (long end = System.nanoTime() + 2_000_000_000L; System.nanoTime() < end; ) {
            prime = prime.nextProbablePrime();
        }
    }

    private static void workAndCrash() {
        work();
        throw new IllegalStateException("the button asked for it");
    }

    private void workAndSave() {
        work();
        File trace = new File(getExternalFilesDir(null), "sample.sbt");
        try {
            SamplingProfiler.writeTrace(trace);
            show("Saved " + trace);
        } catch (IOException | IllegalStateException failure) {
            show(failure.getMessage());
        }
    }

    private void savePreviousRun() {
        File trace = new File(getExternalFilesDir(null), "previous.sbt");
        try {
            if (Startup.savePreviousTrace(trace)) {
                show("Saved the end of the last run as " + trace);
            }
        } catch (IOException failure) {
            show(failure.getMessage());
        }
    }

    private void show(String message) {
        runOnUiThread(() -> status.setText(message));
    }
}
