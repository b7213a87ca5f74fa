//! Tells the user at once of each process that goes unsampled, and what to do about it. Otherwise they
//! would learn of it only when the benchmark is over.

use stackbeat_format::Note;
use stackbeat_sampler::Doorbell;

use crate::output::tell;
use crate::text::printable;

const PREFIX: &str = "not sampled: ";
const MOST_TOLD: usize = 10;
/// The words of the notes that name no program.
const NAMELESS: [&str; 2] = ["a process could not share memory", "a program that preloading"];

/// For the first cause whose words are in a note.
const REMEDIES: [(&[&str], &str); 7] = [
    (
        &["is setuid", "is setgid", "has file capabilities", "has an effective user"],
        "put `stackbeat record` after the change of user, or start it as root and change user with runuser or setpriv",
    ),
    (&["in a sandbox", "Connection refused"], "run `stackbeat record` inside the sandbox"),
    (&["cannot be read"], "make it readable"),
    (&["seccomp filter"], "have the filter make calls fail, and not kill"),
    (&["descriptors", "Too many open files"], "raise its `ulimit -n`"),
    (&["memory left", "Cannot allocate memory"], "raise its `ulimit -v`"),
    (
        &["did not answer", "temporarily unavailable"],
        "do not stop the recorder while programs start",
    ),
];
const GENERAL_REMEDY: &str = "link the Stackbeat library into it instead";

pub fn remedy(cause: &str) -> &'static str {
    let fitting = REMEDIES.iter().find(|(words, _)| words.iter().any(|it| cause.contains(it)));
    fitting.map_or(GENERAL_REMEDY, |&(_, remedy)| remedy)
}

#[derive(Default)]
pub struct UnreachedWarnings {
    notes_seen: usize,
    /// The indexes of the notes that the user has had.
    told: Vec<usize>,
    has_said_there_are_more: bool,
}

impl UnreachedWarnings {
    /// `notes` are all of the trace's so far, in which none comes twice.
    pub fn tell_of_new(&mut self, notes: &[Note], doorbell: &Doorbell) {
        let first = std::mem::replace(&mut self.notes_seen, notes.len());
        for (index, note) in notes.iter().enumerate().skip(first) {
            let text = printable(&note.text);
            let Some(cause) = text.strip_prefix(PREFIX) else { continue };
            if self.told.len() < MOST_TOLD {
                self.told.push(index);
                tell(&format!("warning: {text}{}; {}", culprit(cause, doorbell), remedy(cause)));
            } else if !std::mem::replace(&mut self.has_said_there_are_more, true) {
                tell("warning: further programs are not sampled; `stackbeat info` will name them");
            }
        }
    }

    /// The notes that the user has yet to see.
    pub fn untold(&self, notes: &[Note]) -> Vec<String> {
        let untold = notes.iter().enumerate().filter(|(index, _)| !self.told.contains(index));
        untold.map(|(_, note)| printable(&note.text)).collect()
    }
}

/// A process that has no channel can leave only its name.
fn culprit(cause: &str, doorbell: &Doorbell) -> String {
    let name = doorbell.last_failed_name();
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    match NAMELESS.iter().any(|words| cause.starts_with(words)) && !name.is_empty() {
        true => format!(", in {}", printable(name)),
        false => String::new(),
    }
}
