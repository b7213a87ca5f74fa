//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`, into the cache of elfutils' client.

use std::cell::{Cell, LazyCell};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{Certificate, TlsConfig};

use super::elf_file::ElfFile;
use crate::progress;
use crate::text::{hex, printable, printable_path};

const DEFAULT_TIMEOUT_S: i64 = 90;
/// A server is too slow if it sends less than this within the timeout.
const LEAST_BYTES_PER_TIMEOUT: u64 = 100 << 10;
const DEFAULT_MAX_BYTES: u64 = 4 << 30;
/// No linker makes a longer one, and a trace may hold anything.
const MAX_BUILD_ID_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub enum Kind {
    DebugInfo,
    Executable,
}

pub struct Debuginfod {
    servers: Vec<Server>,
    /// Reading the certificates takes time, and the cache may have all that is needed.
    agent: LazyCell<Agent>,
}

#[derive(Default)]
struct Server {
    url: String,
    is_given_up: Cell<bool>,
    has_failed: Cell<bool>,
    /// Its first failure, until that is told.
    failure: Cell<Option<String>>,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // Words such as `ima:enforcing` set elfutils' policy for signatures.
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:")).map(|url| {
            let scheme = if url.contains("://") { "" } else { "http://" };
            Server { url: format!("{scheme}{}", url.trim_end_matches('/')), ..Server::default() }
        });
        Self { servers: servers.collect(), agent: LazyCell::new(agent) }
    }

    /// From the cache, or from the first server that has it.
    pub fn fetch(&self, build_id: &[u8], kind: Kind) -> Option<ElfFile> {
        if self.servers.is_empty() || !(1..=MAX_BUILD_ID_BYTES).contains(&build_id.len()) {
            return None;
        }
        let name = match kind {
            Kind::DebugInfo => format!("{}/debuginfo", hex(build_id)),
            Kind::Executable => format!("{}/executable", hex(build_id)),
        };
        let cached = cache().and_then(|cache| ElfFile::open(&cache.join(&name)));
        cached.ok().filter(|file| file.build_id() == build_id).or_else(|| {
            self.servers.iter().filter(|server| !server.is_given_up.get()).find_map(|server| {
                let fetched = self.download(server, &name, build_id);
                fetched.map_err(|cause| server.note_failure(&cause)).ok()?
            })
        })
    }

    /// The failures that no earlier call has returned. Each server has one at most.
    pub fn take_failures(&self) -> Vec<String> {
        self.servers.iter().filter_map(|server| server.failure.take()).collect()
    }

    /// `None` if the server does not have it.
    fn download(&self, server: &Server, name: &str, build_id: &[u8]) -> Result<Option<ElfFile>> {
        let bar = progress::bar("Fetching symbols", 1);
        bar.set_message(server.shown());
        let mut body = match self.agent.get(format!("{}/buildid/{name}", server.url)).call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            Err(ureq::Error::StatusCode(status)) => bail!("it answered with status {status}"),
            Err(cause) => return Err(server.give_up(cause)),
        };
        let most = number("DEBUGINFOD_MAXSIZE").map_or(DEFAULT_MAX_BYTES, |bytes| bytes as u64);
        let check_size = |bytes| {
            let advice = "DEBUGINFOD_MAXSIZE sets the limit";
            ensure!(most == 0 || bytes <= most, "the file has more than {most} bytes; {advice}");
            Ok(())
        };
        let stated = body.content_length();
        check_size(stated.unwrap_or(0))?;
        bar.set_length(stated.unwrap_or(most));

        let cache = cache()?;
        let unwritable = || format!("cannot write to {}", printable_path(&cache));
        let mut partial = partial_file(&cache).with_context(unwritable)?;
        let (mut reader, mut bytes, timeout) = (body.as_reader(), vec![0; 64 << 10], timeout());
        let (mut received, mut due_bytes, mut since) = (0, LEAST_BYTES_PER_TIMEOUT, Instant::now());
        while let count @ 1.. = reader.read(&mut bytes).map_err(|cause| server.give_up(cause))? {
            received += count as u64;
            check_size(received)?;
            if received >= due_bytes {
                (due_bytes, since) = (received + LEAST_BYTES_PER_TIMEOUT, Instant::now());
            } else if timeout.is_some_and(|timeout| since.elapsed() > timeout) {
                return Err(server.give_up(anyhow::anyhow!("it is too slow")));
            }
            partial.write_all(&bytes[..count]).with_context(unwritable)?;
            bar.set_position(received);
        }

        let file = ElfFile::open(partial.path()).ok().filter(|file| file.build_id() == build_id);
        let mut file = file.context("it sent the wrong file")?;
        file.path = cache.join(name);
        fs::create_dir_all(cache.join(hex(build_id))).with_context(unwritable)?;
        partial.as_file().sync_data().with_context(unwritable)?;
        partial.persist(&file.path).with_context(unwritable)?;
        Ok(Some(file))
    }
}

impl Server {
    /// Without a password, since warnings go into reports that are shared.
    fn shown(&self) -> String {
        printable(self.url.rsplit('@').next().unwrap_or_default().as_bytes())
    }

    fn give_up(&self, cause: impl Into<anyhow::Error>) -> anyhow::Error {
        self.is_given_up.set(true);
        cause.into()
    }

    fn note_failure(&self, cause: &anyhow::Error) {
        if !self.has_failed.replace(true) {
            let cause = printable(format!("{cause:#}").as_bytes());
            self.failure.set(Some(format!("debuginfod at {}: {cause}", self.shown())));
        }
    }
}

fn agent() -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, and these files are not secret"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into())
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    let timeout = timeout();
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("stackbeat/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_send_request(timeout)
        .timeout_recv_response(timeout)
        .timeout_per_read(timeout)
        .build()
        .into()
}

/// Zero or less means none.
fn timeout() -> Option<Duration> {
    let seconds = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_S);
    u32::try_from(seconds).ok().filter(|&it| it > 0).map(|it| Duration::from_secs(it.into()))
}

fn number(variable: &str) -> Option<i64> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn cache() -> Result<PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
    let in_home = |path| Some(folder("HOME")?.join(path));
    folder("DEBUGINFOD_CACHE_PATH")
        .or_else(|| in_home(".debuginfod_client_cache").filter(|older| older.is_dir()))
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("debuginfod_client")))
        .or_else(|| in_home(".cache/debuginfod_client"))
        .context("there is no cache; set DEBUGINFOD_CACHE_PATH")
}

/// A file that is removed unless it proves to be the right one.
fn partial_file(cache: &Path) -> std::io::Result<NamedTempFile> {
    fs::create_dir_all(cache)?;
    NamedTempFile::new_in(cache)
}
