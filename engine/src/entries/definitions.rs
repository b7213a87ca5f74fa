//! The modules and names that frames refer to, each kept once.

use rustc_hash::FxHashMap;
use stackbeat_format::write::Frame;
use stackbeat_format::{
    ART_TRACER, FrameName, GENERATED_CODE_TRACER, HOTSPOT_TRACER, Module, NATIVE_TRACER,
    PORTABLE_JAVA_TRACER, Process,
};
use stackbeat_sampler::calls::generated_address;
use stackbeat_sampler::catalog::{Catalog, hash_bytes};
use stackbeat_sampler::sys::DELETED_SUFFIX;
use stackbeat_sampler::unwind::frame_word::{FunctionStart, JavaFrame, NativeFrame};
use stackbeat_sampler::{Header, Settings, frame_names};

use crate::generated_code::{CodeNames, Place};
use crate::method_text;

/// Past this the table starts afresh, which bounds its memory. Tracers give names again.
const MAX_NAMES: usize = 100_000;
/// Above the ids of tracers' names, and below those of generated code.
const DOUBT_NAME: u64 = 1 << 39;

/// The tracer that gives the Java frames in native stacks.
pub fn java_tracer(settings: &Settings) -> u8 {
    let enabled = [PORTABLE_JAVA_TRACER, ART_TRACER].into_iter().find(|&it| settings.traces(it));
    enabled.unwrap_or(HOTSPOT_TRACER)
}

pub struct Definitions {
    modules: FxHashMap<u32, Module>,
    /// By tracer and frame id; Java methods by the native tracer and their id in the catalog.
    names: FxHashMap<(u8, u64), FrameName>,
    last_name: u64,
    pub code_names: Box<dyn CodeNames>,
    /// Those of the current sample, ordered by their frames' words.
    places: Vec<(u64, Place)>,
    doubt: FrameName,
}

impl Definitions {
    pub fn new(code_names: Box<dyn CodeNames>) -> Self {
        let (modules, names, last_name, places) = Default::default();
        let doubt = FrameName::new(DOUBT_NAME, Vec::new(), "[caller may be missing]".into());
        Self { modules, names, last_name, code_names, places, doubt }
    }

    pub fn module(&mut self, catalog: &Catalog, id: u32) -> Option<&Module> {
        if let std::collections::hash_map::Entry::Vacant(vacant) = self.modules.entry(id) {
            let [path, build_id, date] = catalog.get(id)?;
            let path = path.strip_suffix(DELETED_SUFFIX).unwrap_or(path);
            let modified_unix_ns = u64::from_le_bytes(date.try_into().ok()?);
            vacant.insert(Module::new(id.into(), path, build_id, modified_unix_ns));
        }
        self.modules.get(&id)
    }

    pub fn learn_start(&mut self, catalog: &Catalog, start: &FunctionStart) {
        let (Some(id), address, _) = NativeFrame(start.word).parts() else { return };
        self.module(catalog, id);
        if let Some(module) = self.modules.get_mut(&id) {
            module.add_function(address.wrapping_sub(start.distance.into()), address);
        }
    }

    /// Whether a later walk's frame can be the one that a handler found. The loader and the kernel can
    /// have different paths for one file.
    pub fn may_be_same(&mut self, catalog: &Catalog, first: u64, later: u64) -> bool {
        let mut place = |word| {
            let (module, address, _) = NativeFrame(word).parts();
            let module = self.module(catalog, module?)?;
            Some((hash_bytes(module.modified_unix_ns, &module.build_id), address))
        };
        first == later
            || generated_address(first).is_some()
            || place(first).is_some_and(|it| Some(it) == place(later))
    }

    pub fn known_module(&self, id: u64) -> Option<&Module> {
        self.modules.get(&u32::try_from(id).ok()?)
    }

    pub fn forget_names(&mut self) {
        self.names.clear();
    }

    /// Call between samples.
    pub fn limit_names(&mut self) {
        self.places.clear();
        if self.names.len() > MAX_NAMES {
            self.forget_names();
        }
    }

    /// Takes in what one slot's frames need.
    pub fn learn(&mut self, catalog: &Catalog, tracer: u8, words: &[u64], text: &[u8]) {
        if tracer == NATIVE_TRACER {
            let mut last_module = None;
            for &word in words {
                if let Some((method, _)) = JavaFrame::parts(word) {
                    self.learn_method(catalog, method);
                } else if let (Some(module), ..) = NativeFrame(word).parts()
                    && last_module.replace(module) != Some(module)
                {
                    self.module(catalog, module);
                }
            }
        }
        for (id, class, method) in frame_names(text) {
            let name = self.names.entry((tracer, id)).or_default();
            // An engine may reuse an id for another function.
            if name.id == 0 || name.class != class || name.method != method {
                self.last_name += 1;
                *name = FrameName::new(self.last_name, class.into(), method.into());
            }
        }
    }

    /// Names a slot's frames in generated code, until the next sample.
    pub fn learn_places(&mut self, process: &Process, header: &Header, words: &[u64]) {
        for &word in words.iter().filter(|_| header.tracer == NATIVE_TRACER) {
            if let Some(address) = generated_address(word)
                && let Err(index) = self.find_place(word)
                && let Some(place) = self.code_names.place(process, address, header.time_ns)
            {
                self.places.insert(index, (word, place));
            }
        }
    }

    fn find_place(&self, word: u64) -> Result<usize, usize> {
        self.places.binary_search_by_key(&word, |(word, _)| *word)
    }

    fn learn_method(&mut self, catalog: &Catalog, id: u32) {
        let key = (NATIVE_TRACER, id.into());
        if !self.names.contains_key(&key)
            && let Some([class, method, file]) = catalog.get(id)
        {
            self.last_name += 1;
            let (method, descriptor) = method_text::split(class, method);
            let [class, method, descriptor] = [class, method, descriptor].map(from_modified_utf8);
            let mut name = FrameName::new(self.last_name, class, method);
            name.descriptor = descriptor;
            name.class.iter_mut().filter(|byte| **byte == b'/').for_each(|byte| *byte = b'.');
            // A class knows only its file's name, and by convention the package gives the folder.
            if !file.is_empty() {
                let package =
                    name.class.iter().rposition(|&byte| byte == b'.').map_or(0, |dot| dot + 1);
                let folder = name.class[..package]
                    .iter()
                    .map(|&byte| if byte == b'.' { b'/' } else { byte });
                name.file = folder.chain(from_modified_utf8(file)).collect();
            }
            self.names.insert(key, name);
        }
    }

    /// `java_tracer` is the one that gave the Java frames in native stacks.
    pub fn frame(&self, tracer: u8, java_tracer: u8, word: u64) -> Frame<'_> {
        if tracer != NATIVE_TRACER {
            return Frame::Foreign { tracer, id: word, name: self.names.get(&(tracer, word)) };
        }
        if word == NativeFrame::DOUBT {
            return Frame::Foreign {
                tracer: GENERATED_CODE_TRACER,
                id: 0,
                name: Some(&self.doubt),
            };
        }
        if let Ok(index) = self.find_place(word) {
            return self.places[index].1.frame();
        }
        if let Some((method, line)) = JavaFrame::parts(word) {
            let name = self.names.get(&(NATIVE_TRACER, method.into()));
            return Frame::Foreign { tracer: java_tracer, id: line.into(), name };
        }
        let (module, address, is_return) = NativeFrame(word).parts();
        Frame::Native { module: module.and_then(|id| self.modules.get(&id)), address, is_return }
    }
}

/// Java writes a character above U+FFFF as two surrogates of three bytes each.
fn from_modified_utf8(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    loop {
        text = match *text {
            [0xed, a @ 0xa0..=0xaf, b, 0xed, c @ 0xb0..=0xbf, d, ref rest @ ..] => {
                let bits = |high: u8, low: u8| u32::from(high & 0x0f) << 6 | u32::from(low & 0x3f);
                let character = char::from_u32(0x10000 + (bits(a, b) << 10 | bits(c, d)));
                plain.extend(character.unwrap_or_default().encode_utf8(&mut [0; 4]).bytes());
                rest
            }
            [byte, ref rest @ ..] => {
                plain.push(byte);
                rest
            }
            [] => return plain,
        };
    }
}
