package dev.stackbeat.android;

import android.content.ComponentName;
import android.content.ContentProvider;
import android.content.ContentValues;
import android.content.Context;
import android.content.pm.PackageManager;
import android.content.pm.ProviderInfo;
import android.database.Cursor;
import android.net.Uri;
import android.util.Log;
import dev.stackbeat.Startup;
import java.io.File;
import java.util.Map;
import java.util.TreeMap;

/**
 * Starts profiling before {@code Application.onCreate}, if the app's manifest declares it. Its
 * {@code meta-data} are the options of {@link Startup#start}. It provides no content.
 *
 * <p>A provider runs in one process. For another, declare an empty subclass with that {@code android:process}.
 */
public class StartupProvider extends ContentProvider {
    /** Android calls this. */
    public StartupProvider() {}

    @Override
    @SuppressWarnings("deprecation")
    public boolean onCreate() {
        try {
            Context context = getContext();
            ProviderInfo entry = context.getPackageManager()
                    .getProviderInfo(new ComponentName(context, getClass()), PackageManager.GET_META_DATA);
            Map<String, Object> options = new TreeMap<>();
            if (entry.metaData != null) {
                for (String name : entry.metaData.keySet()) {
                    options.put(name, entry.metaData.get(name));
                }
            }
            File folder = new File(storage(context, entry).getNoBackupFilesDir(), "stackbeat");
            Startup.start(folder, entry.processName, options);
        } catch (PackageManager.NameNotFoundException | ReflectiveOperationException | RuntimeException failure) {
            Log.w("stackbeat", "profiling has not started", failure);
        }
        return true;
    }

    /**
     * Before the first unlock only device-protected storage can be opened. A provider that may run then
     * always uses it, so that every launch finds the last one's ring. Both members are public from
     * API 24, and this compiles against API 23 too.
     */
    private static Context storage(Context context, ProviderInfo entry) throws ReflectiveOperationException {
        if (!ProviderInfo.class.getField("directBootAware").getBoolean(entry)) {
            return context;
        }
        return (Context) Context.class.getMethod("createDeviceProtectedStorageContext").invoke(context);
    }

    @Override
    public Cursor query(Uri uri, String[] columns, String selection, String[] arguments, String order) {
        return null;
    }

    @Override
    public String getType(Uri uri) {
        return null;
    }

    @Override
    public Uri insert(Uri uri, ContentValues values) {
        return null;
    }

    @Override
    public int delete(Uri uri, String selection, String[] arguments) {
        return 0;
    }

    @Override
    public int update(Uri uri, ContentValues values, String selection, String[] arguments) {
        return 0;
    }
}
