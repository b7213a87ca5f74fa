//! Progress bars for work that takes a while.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error, drawn only if that is a terminal, and erased when dropped.
pub fn bar(activity: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {percent}% {wide_msg}");
    // Bars of work within work take a line each.
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    BARS.add(ProgressBar::new(steps))
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(activity)
        .with_finish(ProgressFinish::AndClear)
}

/// A [`bar`] over `bytes`, unless so few would only make it flicker.
pub fn bar_if_large(activity: &'static str, bytes: u64) -> ProgressBar {
    if bytes < 8 << 20 { ProgressBar::hidden() } else { bar(activity, bytes) }
}

/// The items, with a [`bar`] if there are so many that they take a while.
pub fn over<I: ExactSizeIterator>(
    activity: &'static str,
    items: I,
) -> impl Iterator<Item = I::Item> {
    const STEP: usize = 1 << 16;
    let bar = (items.len() >= 8 * STEP).then(|| bar(activity, items.len() as u64));
    items.enumerate().map(move |(done, item)| {
        if let Some(bar) = bar.as_ref().filter(|_| done % STEP == 0) {
            bar.set_position(done as u64);
        }
        item
    })
}
