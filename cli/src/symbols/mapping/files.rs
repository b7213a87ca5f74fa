//! Which source file a class is from.

use rustc_hash::FxHashMap;

/// What R8 gives as the file of a class that it made.
const NO_FILE: &str = "R8$$SyntheticClass";

/// The files that the mapping states, by the original names of all classes, as any may have been
/// inlined.
#[derive(Default)]
pub struct SourceFiles(FxHashMap<String, String>);

impl SourceFiles {
    pub fn add(&mut self, class: &str, file: &str) {
        self.0.insert(class.into(), if file == NO_FILE { String::new() } else { file.into() });
    }

    /// Empty if there is none. `host` is the class that now holds the code.
    pub fn of(&self, class: &str, host: &str) -> String {
        let (package, name) = class.split_at(class.rfind('.').map_or(0, |dot| dot + 1));
        // The Compose compiler keeps a file's constant lambdas in a class of this name.
        let name = name.strip_prefix("ComposableSingletons$").unwrap_or(name);
        let outer = name.split('$').find(|part| !part.is_empty()).unwrap_or(name);
        if let Some(file) = self.0.get(class).or_else(|| self.0.get(&format!("{package}{outer}"))) {
            return file.clone();
        }
        // Kotlin puts the functions of `Name.kt` in the class `NameKt`.
        if let Some(stem) = outer.strip_suffix("Kt").filter(|stem| !stem.is_empty()) {
            return format!("{stem}.kt");
        }
        let host_is_kotlin = self.0.get(host).is_some_and(|file| file.ends_with(".kt"));
        format!("{outer}.{}", if host_is_kotlin { "kt" } else { "java" })
    }
}
