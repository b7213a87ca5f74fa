//! Tells the code of the JVM, and of the system beneath it, from that of the program.

use crate::text::file_name;

const HOTSPOT: &str = "libjvm.so";
const LAUNCHER_LIBRARY: &str = "libjli.so";

/// ART, its launchers and the native halves of Android's class library. They may share a folder
/// with any other library, so only their names tell.
const ART_MODULES: &str = "libart libartd libart-compiler libartbase libartpalette libdexfile \
    libopenjdk libopenjdkjvm libjavacore libandroidio libnativehelper libnativeloader libsigchain \
    libandroid_runtime dalvikvm dalvikvm32 dalvikvm64 app_process app_process32 app_process64";

/// The libraries that the JVM and the program both call.
const SYSTEM_MODULES: &str = "libc libm libdl librt libpthread libz libgcc_s libstdc++ libc++ \
    libc++_shared ld linker linker64 [vdso]";

/// The packages of the JDK's class library.
const LIBRARY_PACKAGES: [&str; 6] = ["java.", "jdk.", "sun.", "com.sun.", "libcore.", "dalvik."];

/// The classes with which all locks and queues block and wake threads.
const PARKING_CLASSES: [&str; 5] = [
    "java.util.concurrent.locks.",
    "jdk.internal.misc.Unsafe.park",
    "jdk.internal.misc.Unsafe.unpark",
    "sun.misc.Unsafe.park",
    "sun.misc.Unsafe.unpark",
];

/// The file's name without `.so` and what follows that.
fn stem(module: &str) -> &str {
    file_name(module).split(".so").next().unwrap_or_default()
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Whether the module is HotSpot or ART itself.
pub fn is_virtual_machine(module: &str) -> bool {
    file_name(module) == HOTSPOT || matches!(stem(module), "libart" | "libartd")
}

/// Whether it is the library that the JDK's commands call to start a JVM.
pub fn is_launcher_library(module: &str) -> bool {
    file_name(module) == LAUNCHER_LIBRARY
}

pub fn is_system_library(module: &str) -> bool {
    let stem = stem(module);
    // The loader has its architecture in its name, and older glibcs have their version.
    let is_listed = |name| SYSTEM_MODULES.split(' ').any(|known| known == name);
    is_listed(stem)
        || stem
            .split_once('-')
            .is_some_and(|(name, rest)| name == "ld" || is_listed(name) && rest.starts_with("2."))
}

/// The modules of the JVMs in a profile.
pub struct RuntimeModules<'a> {
    /// HotSpot lies in a folder such as `server`, among the JDK's other libraries.
    jdk_folders: Vec<&'a str>,
}

impl<'a> RuntimeModules<'a> {
    pub fn among(modules: impl Iterator<Item = &'a str>) -> Self {
        let hotspots = modules.filter(|module| file_name(module) == HOTSPOT);
        let mut jdk_folders = Vec::from_iter(hotspots.map(|module| folder(folder(module))));
        jdk_folders.retain(|folder| !folder.is_empty());
        jdk_folders.sort_unstable();
        jdk_folders.dedup();
        Self { jdk_folders }
    }

    pub fn hold(&self, module: &str) -> bool {
        is_virtual_machine(module)
            || is_launcher_library(module)
            || self.jdk_folders.binary_search(&folder(module)).is_ok()
            || ART_MODULES.split(' ').any(|known| known == stem(module))
    }
}

/// `method` is like `package.Class.method`.
pub fn is_class_library(method: &str) -> bool {
    LIBRARY_PACKAGES.iter().any(|package| method.starts_with(package))
}

/// Whether the method only blocks or wakes a thread, and so says nothing of why.
pub fn only_blocks_or_wakes(method: &str) -> bool {
    super::waits::of_method(method).is_some()
        || method.starts_with("java.lang.Object.notify")
        || PARKING_CLASSES.iter().any(|start| method.starts_with(start))
}

/// What a thread of the JVM does if this function is on its stack. Java 8 does not name its threads.
pub fn task_of(function: &str) -> Option<&'static str> {
    const TASKS: [(&str, &str); 10] = [
        ("JLI_Launch", "launcher"),
        ("JNI_CreateJavaVM", "start-up"),
        ("jni_DestroyJavaVM", "shutdown"),
        ("CompileBroker::compiler_thread_loop", "compiler"),
        ("GCTaskThread::run", "GC Thread"),
        ("GangWorker::loop", "GC Thread"),
        ("ConcurrentMarkThread::run", "GC Thread"),
        ("ConcurrentMarkSweepThread::run", "GC Thread"),
        ("VMThread::run", "VM Thread"),
        ("WatcherThread::run", "VM Periodic Task"),
    ];
    TASKS.iter().find(|(start, _)| function.starts_with(start)).map(|(_, task)| *task)
}
