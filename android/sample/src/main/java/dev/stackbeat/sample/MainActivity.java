package dev.stackbeat.sample;

import static dev.stackbeat.SamplingProfiler.TRACER_JAVA;
import static dev.stackbeat.SamplingProfiler.TRACER_NATIVE;

import android.app.Activity;
import android.os.Bundle;
import android.widget.Button;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.math.BigInteger;

/** Profiles itself while it is visible. Its one button works for a while and saves the trace. */
public final class MainActivity extends Activity {
    private Button button;

    @Override
    protected void onCreate(Bundle state) {
        super.onCreate(state);
        button = new Button(this);
        button.setText("Work, and save a trace");
        button.setOnClickListener(view -> new Thread(this::workAndSave, "worker").start());
        setContentView(button);
    }

    @Override
    protected void onStart() {
        super.onStart();
        if (!SamplingProfiler.startProfiling(TRACER_JAVA | TRACER_NATIVE, 10, 100, true, false)) {
            show(SamplingProfiler.getLastStartFailure());
        }
    }

    @Override
    protected void onStop() {
        SamplingProfiler.stopProfiling();
        super.onStop();
    }

    private void workAndSave() {
        BigInteger prime = BigInteger.ONE.shiftLeft(512);
        for (long end = System.nanoTime() + 2_000_000_000L; System.nanoTime() < end; ) {
            prime = prime.nextProbablePrime();
        }
        File trace = new File(getExternalFilesDir(null), "sample.sbt");
        try {
            SamplingProfiler.writeTrace(trace);
            show("Saved " + trace);
        } catch (IOException | IllegalStateException failure) {
            show(failure.getMessage());
        }
    }

    private void show(String message) {
        runOnUiThread(() -> button.setText(message));
    }
}
