//! A place to run servers: a folder that every user can write to, and a pid namespace for each script.
//!
//! The kernel kills all that is in the namespace when its script ends, so no failure leaves a daemon behind.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use support::{Folder, Output};

/// What a script can call, besides `stackbeat` and the servers' programs. `$LIB` holds `libstackbeat.so`.
const PRELUDE: &str = r#"
    # wait_until COMMAND... waits for the command to succeed, and fails after a minute.
    wait_until() {
        local deadline=$((SECONDS + 60))
        until "$@" >/dev/null 2>&1; do
            ((SECONDS < deadline)) || { echo "waited in vain for: $*" >&2; return 1; }
            sleep 0.02
        done
    }
    has_ended() { ! kill -0 "$1"; }
"#;

pub fn is_root() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// A port on loopback that nothing listens on. It lies below those that the kernel gives to clients.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() % 200 * 100 + TRIED.fetch_add(1, Relaxed)) as u16;
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    std::iter::repeat_with(next).take(1000).find(is_free).expect("a port is free")
}

/// The programs of PostgreSQL, nginx and Redis, where `scripts/setup.sh` unpacks them.
fn servers() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let users_cache =
        || variable("XDG_CACHE_HOME").or(variable("HOME").map(|it| it.join(".cache")));
    let cache = if is_root() { "/var/cache".into() } else { users_cache().expect("HOME is set") };
    let folder = cache.join("stackbeat/servers/bin");
    assert!(folder.exists(), "{folder:?} is missing: `scripts/setup.sh servers` makes it");
    folder
}

#[derive(Clone, Copy)]
pub enum User {
    /// `nobody` if the test runs as root, and otherwise the test's own user.
    Ordinary,
    /// The test's own user, which [may be root](is_root).
    Own,
}

pub struct Site {
    pub folder: Folder,
}

impl Site {
    /// It has a copy of the product, since an ordinary user may not be able to reach the build.
    pub fn new() -> Self {
        let folder = Folder::new();
        folder.run(r#"chmod 777 .; install -D -m 755 -t bin "$LIB"/{stackbeat,libstackbeat.so}"#);
        Self { folder }
    }

    /// Runs a script of bash, which ends at its first failure. Its pids mean nothing outside it.
    pub fn attempt(&self, user: User, script: &str) -> Output {
        self.folder.write("script.sh", format!("{PRELUDE}{script}"));
        let own_namespace = if is_root() { "" } else { "--map-current-user" };
        let as_user = match user {
            User::Ordinary if is_root() => "setpriv --reuid=65534 --regid=65534 --clear-groups",
            _ => "",
        };
        // The first process keeps its user, or it would not be killed with `unshare`. It reaps orphans.
        self.folder.attempt(&format!(
            r#"find . -user root ! -type l -exec chmod a+rX {{}} +
            timeout -s KILL 170 unshare {own_namespace} --pid --fork --kill-child --mount-proc \
                env -i HOME="$PWD" LIB="$PWD/bin" PATH="$PWD/bin:{}:$PATH:/usr/sbin" \
                bash -c '{as_user} bash -eo pipefail script.sh; exit'"#,
            servers().display()
        ))
    }

    /// Like [`attempt`](Self::attempt), for a script that must succeed.
    #[track_caller]
    pub fn run(&self, user: User, script: &str) -> Output {
        let outcome = self.attempt(user, script);
        assert_eq!(outcome.code, Some(0), "{script}\n{}{}", outcome.stdout, outcome.stderr);
        outcome
    }
}
