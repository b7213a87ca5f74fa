//! Continuous recording into files that each stand alone.
//!
//! Entries stream to a draft. When that is full or old enough, it is finished and announced, the
//! oldest files are pruned, and the next draft begins with the preamble.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use stackbeat_format::Note;
use stackbeat_format::write::Entry;
use stackbeat_sampler::{Nanos, now_ns};

use super::preamble::Preamble;
use super::trace_folder::TraceFolder;
use super::{FileBuffer, Sink};
use crate::Error;
use crate::callbacks::Callbacks;
use crate::error::{check_limit, check_time};

/// A file is finished early once it takes this part of the total.
const FILES: u64 = 8;
/// How soon a new file is tried after a failure, at the latest.
const RETRY_NS: Nanos = Nanos::from_secs(10);

type OnReady = Arc<dyn Fn(&Path) + Send + Sync>;

/// How `Profiler::attach_rotation` records into a folder for as long as the program runs.
#[derive(Clone)]
#[must_use]
pub struct Rotation {
    folder: PathBuf,
    period: Duration,
    max_bytes: u64,
    max_age: Duration,
    on_ready: Option<OnReady>,
    /// Another process began the series, and may have thousands of brief children that join it.
    pub(super) is_joined: bool,
}

impl fmt::Debug for Rotation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Rotation").finish_non_exhaustive()
    }
}

impl Rotation {
    /// The folder is made if it is missing. Files that rotation did not write are left alone.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let (period, max_age) = (Duration::from_secs(60), Duration::from_secs(7 * 86_400));
        Self {
            folder: folder.into(),
            period,
            max_bytes: 64 << 20,
            max_age,
            on_ready: None,
            is_joined: false,
        }
    }

    /// How much time a file covers, from 100 ms. The default is a minute. An idle program's file
    /// stays open until it has a sample.
    pub fn period(self, period: Duration) -> Self {
        Self { period, ..self }
    }

    /// The limit on all files together, from 64 KiB. The default is 64 MiB. The oldest are deleted,
    /// and a file is finished early when it has an eighth of this.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Older files are deleted. From a second; the default is seven days.
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age, ..self }
    }

    /// Gets the path of each finished file, which it may move or delete. It runs on the logger's
    /// thread or the one that stops profiling, so it should hand slow work to another.
    pub fn on_ready(self, callback: impl Fn(&Path) + Send + Sync + 'static) -> Self {
        Self { on_ready: Some(Arc::new(callback)), ..self }
    }

    /// Returns the period and the greatest age.
    pub(super) fn check_limits(&self) -> Result<(Nanos, Nanos), Error> {
        let period_ns = check_time("the ms in a rotation's period", self.period, 100)?;
        let max_age_ns = check_time("the ms that files are kept", self.max_age, 1000)?;
        check_limit("the bytes of files that are kept", self.max_bytes, 64 << 10, 1 << 50)?;
        Ok((period_ns, max_age_ns))
    }
}

/// A rotation's attachment to a profiler.
pub struct RotatingFiles {
    pub(super) folder: TraceFolder,
    period_ns: Nanos,
    file_bytes: u64,
    on_ready: Option<OnReady>,
    is_joined: bool,
    callbacks: Callbacks,
    preamble: Preamble,
    /// The file that is being written; `None` after a failure to make one.
    draft: Option<FileBuffer>,
    opened_ns: Nanos,
    has_content: bool,
    has_flushed: bool,
    /// Samples that came after the last flush that succeeded.
    unwritten_samples: u64,
    /// The first failure, which closing returns.
    failure: Option<Error>,
    prune_every_ns: Nanos,
    pruned_ns: Nanos,
}

impl RotatingFiles {
    /// `others` are the folders that this process rotates files in.
    pub fn open(options: &Rotation, callbacks: Callbacks, others: &[&Path]) -> Result<Self, Error> {
        let (period_ns, max_age_ns) = options.check_limits()?;
        let folder =
            TraceFolder::open(&options.folder, "stackbeat", options.max_bytes, max_age_ns)?;
        if others.contains(&folder.path.as_path()) {
            return Err(Error::Output { path: folder.path, source: super::disk::busy() });
        }
        let recovered = if options.is_joined { Vec::new() } else { folder.recover() };
        let files = Self {
            draft: Some(FileBuffer::open_or_create(&folder.new_draft(), true)?),
            folder,
            period_ns,
            file_bytes: options.max_bytes / FILES,
            on_ready: options.on_ready.clone(),
            is_joined: options.is_joined,
            callbacks,
            preamble: Preamble::default(),
            opened_ns: now_ns(),
            has_content: false,
            has_flushed: false,
            unwritten_samples: 0,
            failure: None,
            prune_every_ns: (max_age_ns / FILES).min(Nanos::from_secs(60)),
            pruned_ns: now_ns(),
        };
        if !files.is_joined {
            files.folder.prune(files.file_bytes, None);
        }
        recovered.into_iter().filter(|path| path.exists()).for_each(|path| files.announce(path));
        Ok(files)
    }

    fn announce(&self, path: PathBuf) {
        if let Some(on_ready) = self.on_ready.clone() {
            self.callbacks.add(move || on_ready(&path));
        }
    }

    /// Returns a message the first time that it fails. It goes on trying new files.
    pub(super) fn flush(&mut self) -> Option<String> {
        let had_failed = self.failure.is_some();
        let time_ns = now_ns();
        let open_ns = time_ns - self.opened_ns;
        let written = self.draft.as_mut().and_then(|file| {
            file.flush();
            (!file.has_failed()).then(|| file.written_bytes())
        });
        let is_due = match written {
            Some(bytes) => {
                (self.unwritten_samples, self.has_flushed) = (0, true);
                let (is_full, is_old) = (bytes >= self.file_bytes, open_ns >= self.period_ns);
                if self.has_content { is_full || is_old } else { is_full && is_old }
            }
            None => {
                self.finish_file(time_ns);
                open_ns >= self.period_ns.min(RETRY_NS)
            }
        };
        if is_due {
            self.finish_file(time_ns);
            self.begin_file(time_ns);
        } else if time_ns - self.pruned_ns >= self.prune_every_ns {
            self.pruned_ns = time_ns;
            self.folder.prune(self.file_bytes, None);
        }
        let failure = self.failure.as_ref().filter(|_| !had_failed)?;
        Some(format!("{failure}; rotation tries again with later files"))
    }

    fn finish_file(&mut self, time_ns: Nanos) {
        let Some(mut file) = self.draft.take() else { return };
        let closed = file.close(time_ns);
        // Another file may have taken the draft's name, and must not become one of ours.
        let location = file.current_path().ok_or(std::io::ErrorKind::NotFound);
        // A file that ended early is still worth having, if it got anywhere.
        if closed.is_err() && !self.has_flushed {
            let _ = location.map(std::fs::remove_file);
        }
        let finished = location.map_err(Into::into).and_then(|path| self.folder.finish(path));
        self.pruned_ns = time_ns;
        self.folder.prune(self.file_bytes, finished.as_deref().ok());
        let refuse = |source| Error::Output { path: file.path.clone(), source };
        let announced = finished.map(|path| self.announce(path)).map_err(refuse);
        self.failure = self.failure.take().or(closed.and(announced).err());
    }

    fn begin_file(&mut self, time_ns: Nanos) {
        (self.opened_ns, self.has_content, self.has_flushed) = (time_ns, false, false);
        let mut file = match FileBuffer::open_or_create(&self.folder.new_draft(), true) {
            Ok(file) => file,
            Err(failure) => {
                self.failure.get_or_insert(failure);
                return;
            }
        };
        self.preamble.repeat(&mut file);
        if self.unwritten_samples > 0 {
            let text =
                format!("{} samples before this file could not be written", self.unwritten_samples);
            file.write(&Entry::Note(&Note::new(time_ns.0, text)));
        }
        // An empty draft that a kill left could not be told from a stranger's file.
        file.flush();
        self.draft = Some(file);
    }

    pub(super) fn close(mut self, time_ns: Nanos) -> Result<(), Error> {
        if let Some(empty) = self.draft.take_if(|_| self.is_joined && !self.has_content) {
            let _ = empty.current_path().map(std::fs::remove_file);
        }
        self.finish_file(time_ns);
        self.failure.map_or(Ok(()), Err)
    }
}

impl Sink for RotatingFiles {
    fn write(&mut self, entry: &Entry) {
        self.preamble.observe(entry, self.draft.as_mut().map(|file| file as _));
        self.has_content |=
            matches!(entry, Entry::Sample { .. } | Entry::Marker { .. } | Entry::Calls { .. });
        self.unwritten_samples += u64::from(matches!(entry, Entry::Sample { .. }));
        if let Some(file) = &mut self.draft {
            file.write(entry);
        }
    }
}
