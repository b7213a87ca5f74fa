<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application android:label="Stackbeat sample">
        <provider android:name="dev.stackbeat.android.StartupProvider" android:authorities="${applicationId}.stackbeat"
            android:exported="false" android:initOrder="1000">
            <meta-data android:name="keepSeconds" android:value="30" />
        </provider>
        <activity android:name=".MainActivity" android:exported="true">
            <intent-filter>
                <action android:name="android.intent.action.MAIN" />
                <category android:name="android.intent.category.LAUNCHER" />
            </intent-filter>
        </activity>
    </application>
</manifest>
