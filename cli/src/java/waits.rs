//! The ways in which a Java thread waits, and the frames and system calls that show each.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JavaWait {
    /// For a monitor that another thread holds.
    MonitorEnter,
    /// In `Object.wait`.
    MonitorWait,
    Park,
    Sleep,
    Io,
}

impl JavaWait {
    /// Its name for `--state` and in exports.
    pub fn key(self) -> &'static str {
        match self {
            Self::MonitorEnter => "monitor-enter",
            Self::MonitorWait => "monitor-wait",
            Self::Park => "park",
            Self::Sleep => "sleep",
            Self::Io => "io",
        }
    }

    /// A pinned virtual thread sleeps by parking, and before Android 10 parking is `Object.wait`.
    pub fn is_built_on(self, inner: Self) -> bool {
        matches!((self, inner), (Self::Sleep, Self::Park) | (Self::Park, Self::MonitorWait))
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::MonitorEnter => "monitor enter",
            Self::MonitorWait => "monitor wait",
            Self::Io => "I/O",
            Self::Park | Self::Sleep => self.key(),
        }
    }
}

/// How the names of the JVM's functions begin. Those that it also uses for waits of its own, such as
/// `ObjectMonitor::wait` and `art::Monitor::Wait`, prove nothing and are not here.
const RUNTIME_FUNCTIONS: [(&str, JavaWait); 11] = [
    ("ObjectMonitor::enter", JavaWait::MonitorEnter),
    ("ObjectMonitor::EnterI", JavaWait::MonitorEnter),
    ("ObjectMonitor::reenter", JavaWait::MonitorEnter),
    ("ObjectMonitor::ReenterI", JavaWait::MonitorEnter),
    ("art::Monitor::Lock", JavaWait::MonitorEnter),
    ("art::Monitor::MonitorEnter", JavaWait::MonitorEnter),
    ("JVM_MonitorWait", JavaWait::MonitorWait),
    ("Unsafe_Park", JavaWait::Park),
    ("Parker::park", JavaWait::Park),
    ("art::Thread::Park", JavaWait::Park),
    ("JVM_Sleep", JavaWait::Sleep),
];

/// The system calls that wait for a file, a socket or a device, and the C functions that make them.
const IO_CALLS: &str = "read readv pread pread64 preadv preadv2 write writev pwrite pwrite64 \
    pwritev pwritev2 recv recvfrom recvmsg recvmmsg send sendto sendmsg sendmmsg sendfile \
    sendfile64 splice copy_file_range accept accept4 connect poll ppoll ppoll_time64 select \
    _newselect pselect pselect6 pselect6_time64 epoll_wait epoll_pwait epoll_pwait2 \
    io_getevents io_uring_enter ioctl open open64 openat openat2 close fsync fdatasync msync \
    sync_file_range fallocate ftruncate ftruncate64 flock fcntl fcntl64 stat stat64 lstat lstat64 \
    fstat fstat64 fstatat fstatat64 newfstatat statx getdents64 rename renameat renameat2 unlink \
    unlinkat mkdir mkdirat rmdir";

/// `method` is like `package.Class.method`, with or without its parameters.
pub fn of_method(method: &str) -> Option<JavaWait> {
    match method.split('(').next()?.rsplit_once('.')? {
        ("java.lang.Object", "wait" | "wait0") => Some(JavaWait::MonitorWait),
        ("java.lang.Thread", "sleep" | "sleep0" | "sleepNanos" | "sleepNanos0") => {
            Some(JavaWait::Sleep)
        }
        ("jdk.internal.misc.Unsafe" | "sun.misc.Unsafe", "park")
        | ("java.lang.Thread", "parkFor$" | "parkUntil$") => Some(JavaWait::Park),
        _ => None,
    }
}

pub fn of_runtime_function(function: &str) -> Option<JavaWait> {
    RUNTIME_FUNCTIONS.iter().find(|(start, _)| function.starts_with(start)).map(|(_, wait)| *wait)
}

/// Whether the JVM holds the thread there, whatever it was doing, to collect garbage for example.
pub fn is_safepoint(function: &str) -> bool {
    function.starts_with("SafepointSynchronize::block")
}

pub fn is_io_call(name: &str) -> bool {
    IO_CALLS.split(' ').any(|call| call == name)
}
