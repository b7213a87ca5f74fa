//! Compares every instruction's method and line with dexdump's, on files that smali builds.

use std::fmt::Write;
use std::sync::LazyLock;

use super::JavaMethod;
use super::dex::{Dex, Running};
use crate::tracee::elf::field;
use crate::tracee::tests::{output_of, random_numbers};
use crate::tracee::xz::Contents;

const ADDRESS: u64 = 0x7000_0000_1000;

/// Has fields, methods of each kind, variables, and lines that jump both ways.
fn class_source(class: u32) -> String {
    let mut text = format!(".class public abstract Lcom/exämple/C{class}$In;\n.super La/B;\n");
    if class != 1 {
        writeln!(text, ".source \"C{class}.kt\"").unwrap();
    }
    text += ".field static a:I\n.field b:J\n.method public abstract none()V\n.end method\n";
    for method in 0..8 {
        let kind = ["static", "public", "private"][method as usize % 3];
        let types = ["(I)V", "()V", "([[La/B;Z)V", "(Lcom/exämple/C0$In;)[J"][method as usize % 4];
        writeln!(text, ".method {kind} m{method}{types}\n.registers 3").unwrap();
        let length = if (class, method) == (2, 4) { 2500 } else { 3 + 9 * method };
        for step in 0..length {
            if method != 5 && step % (1 + 3 * method) == 1 {
                let line = 500 + (step * step * 7 + class) % (9 + 50 * method);
                writeln!(text, ".line {line}\n.local v0, \"x\":I\nnop\n.end local v0").unwrap();
                text += ".restart local v0\n.prologue\n.local v0, \"y\":La/B;, \"TT;\"\n";
            }
            text += "const/16 v0, 7\n";
        }
        text += "return-void\n.end method\n";
    }
    text
}

static DEX: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (names, sources) =
        (["0.smali", "1.smali", "2.smali", "3.smali"], [0, 1, 2, 3].map(class_source));
    let files = Vec::from_iter(names.into_iter().zip(sources.iter().map(String::as_bytes)));
    output_of("smali assemble --api 28 -o a.dex *.smali >&2; cat a.dex", &files)
});

#[derive(Default)]
struct Dumped {
    method: JavaMethod,
    /// The offset of its code item.
    code: usize,
    /// Each instruction's code unit.
    units: Vec<u64>,
    /// Each line's first code unit.
    lines: Vec<(u64, u32)>,
}

fn dump(file: &[u8]) -> Vec<Dumped> {
    let text = String::from_utf8(output_of("dexdump -d -i -j a.dex", &[("a.dex", file)])).unwrap();
    let hex = |text: &str| u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap();
    let (mut methods, mut class_start) = (Vec::<Dumped>::new(), 0);
    for line in text.lines() {
        if let Some((_, title)) = line.split_once("|[") {
            let (code, name) = title.split_once("] ").unwrap();
            let (name, descriptor) = name.split_once(':').unwrap();
            let (class, name) = name.rsplit_once('.').unwrap();
            let (class, name) = (class.replace('.', "/").into(), name.into());
            let method =
                JavaMethod { class, name, descriptor: descriptor.into(), ..JavaMethod::default() };
            methods.push(Dumped { method, code: hex(code) as usize, ..Dumped::default() });
        } else if let Some((_, instruction)) = line.split_once('|') {
            methods.last_mut().unwrap().units.push(hex(&instruction[..4]));
        } else if let Some((unit, line)) = line.split_once(" line=") {
            methods.last_mut().unwrap().lines.push((hex(unit), line.parse().unwrap()));
        } else if line.contains("source_file_idx") {
            let file = line.split(['(', ')']).nth(1).unwrap().replace("unknown", "");
            methods[class_start..].iter_mut().for_each(|m| m.method.file = file.clone().into());
            class_start = methods.len();
        }
    }
    methods
}

fn put(file: &mut [u8], at: usize, value: usize) {
    file[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// No packaged tool writes CompactDex, but dexdump reads it. The data section is the old file, with
/// its code items rewritten in place and a table of line programs after it.
fn compacted(dex: &[u8]) -> Vec<u8> {
    let get = |at: usize| field(dex, at, 4) as usize;
    let (mut data, mut programs) = (dex.to_vec(), vec![0; get(0x58)]);
    let mut dumped = dump(dex);
    // Method ids are sorted by class and name, and each class ends with one that has no code.
    dumped
        .sort_by(|a, b| (&a.method.class, &a.method.name).cmp(&(&b.method.class, &b.method.name)));
    for (place, method) in dumped.iter().enumerate() {
        programs[place + place / 8] = get(method.code + 8);
        let (code, units) = (method.code, get(method.code + 12));
        data.copy_within(code + 16..code + 16 + 2 * units, code + 4);
        let ins = field(dex, code + 2, 2) as usize;
        let flags = (units & 0x7ff) << 5 | usize::from(units > 0x7ff) << 4;
        put(&mut data, code, (3 - ins) << 12 | ins << 8 | flags << 16);
    }
    for method in dumped.iter().filter(|method| get(method.code + 12) > 0x7ff) {
        put(&mut data, method.code - 4, (get(method.code + 12) & !0x7ff) << 16);
    }
    let (blocks, mut index) = (data.len(), Vec::new());
    for block in programs.chunks(16) {
        index.extend(((data.len() - blocks) as u32).to_le_bytes());
        let mask = block.iter().rev().fold(0, |mask, &at| mask << 1 | u16::from(at != 0));
        data.extend(mask.to_be_bytes());
        let mut last = 0x70;
        for &at in block.iter().filter(|&&at| at != 0) {
            let step = (at as u32).wrapping_sub(std::mem::replace(&mut last, at as u32));
            data.extend((0..5).map(|n| (step >> (7 * n)) as u8 & 0x7f | u8::from(n < 4) << 7));
        }
    }
    data.resize(data.len().next_multiple_of(4), 0);
    let index_at = data.len() - blocks;
    data.extend(index);

    let mut file = [b"cdex001\0", &dex[8..0x70], &[0; 24], &dex[0x70..get(0x6c)]].concat();
    for table in (0x3c..=0x64).step_by(8) {
        put(&mut file, table, get(table) + 24);
    }
    let length = file.len();
    let fields = [(0x20, length), (0x24, 0x88), (0x68, data.len()), (0x6c, length)];
    for (at, value) in fields.into_iter().chain([(0x74, blocks), (0x78, index_at), (0x7c, 0x70)]) {
        put(&mut file, at, value);
    }
    [file, data].concat()
}

fn name(memory: &mut Contents, dex: &mut Dex, pc: u64) -> Option<JavaMethod> {
    dex.prepare(memory).ok()?;
    dex.methods_at(memory, pc, true)?.into_iter().reduce(JavaMethod::merge)
}

/// `first_bytecode` is where that of a code item with offset 0 would be.
fn agrees_with_dexdump(dumped: &[Dumped], file: &[u8], header: u64, first_bytecode: u64) {
    let memory = &mut Contents::plain(ADDRESS, file.into());
    let dex = &mut Dex::at(memory, ADDRESS + header).unwrap();
    assert_eq!(dumped.len(), 32);
    for Dumped { method, code, units, lines } in dumped {
        let start = ADDRESS + *code as u64 + first_bytecode;
        assert_eq!(name(memory, dex, start - 2), None, "a code item's header is no bytecode");
        let is_this =
            |it: Running| (&it.method.class, &it.method.name) == (&method.class, &method.name);
        let index = (0..36).find(|&index| dex.running(memory, index, None).is_some_and(is_this));
        let index = index.expect("the method has an index");
        assert!(dex.running(memory, index, Some(1 << 20)).is_none(), "no method is that long");
        for &unit in units {
            let (line, file) = match lines.iter().rfind(|line| line.0 <= unit) {
                Some(&(_, line)) => (line, method.file.clone()),
                None => (unit as u32, Vec::new()),
            };
            let [class, own_name, descriptor] =
                [&method.class, &method.name, &method.descriptor].map(Vec::clone);
            let expected = JavaMethod { class, name: own_name, descriptor, file, line };
            let running = dex.running(memory, index, Some(unit as u32)).unwrap();
            assert_eq!(
                (&running.method, running.registers),
                (&expected, Some(3)),
                "at unit {unit}"
            );
            assert_eq!(name(memory, dex, start + 2 * unit), Some(expected), "at unit {unit}");
        }
    }
}

#[test]
fn names_and_lines_agree_with_dexdump() {
    agrees_with_dexdump(&dump(&DEX), &DEX, 0, 16);
}

#[test]
fn compact_names_and_lines_agree_with_dexdump() {
    let file = compacted(&DEX);
    let (compact, plain) = (dump(&file), dump(&DEX));
    assert!(compact.iter().map(|m| &m.lines).eq(plain.iter().map(|m| &m.lines)));
    agrees_with_dexdump(&compact, &file, 0, field(&file, 0x6c, 4) + 4);
}

#[test]
fn offsets_in_a_container_count_from_its_start() {
    let mut file = [&DEX[..], b"dex\n041\0", &DEX[8..0x70], &[0; 8]].concat();
    let length = file.len();
    put(&mut file, DEX.len() + 0x70, length);
    put(&mut file, DEX.len() + 0x74, DEX.len());
    agrees_with_dexdump(&dump(&DEX), &file, DEX.len() as u64, 16);
}

#[test]
fn methods_that_share_code_keep_only_what_they_have_in_common() {
    let [first, second] =
        ["a.B.run", "void a.C.run(int, d.E)"].map(|it| JavaMethod::from_symbol(it.as_bytes()));
    assert_eq!(first.merge(second), JavaMethod::from_symbol(b"?.run"));
    let run = |types: &str| JavaMethod {
        descriptor: types.into(),
        ..JavaMethod::from_symbol(b"a.B.run")
    };
    assert_eq!(run("(I)V").merge(run("(I)V")), run("(I)V"));
    assert_eq!(run("(I)V").merge(run("(J)V")), run(""));
}

#[test]
fn damaged_files_cause_no_panic() {
    let (mut random, mut outcomes) = (random_numbers(), [0, 0]);
    for original in [DEX.clone(), compacted(&DEX)] {
        for round in 0..3000 {
            let mut file = original.clone();
            for _ in 0..20 {
                let reach = [0x400, file.len()][round % 2];
                file[8 + random(reach - 8)] = [0, 0xff, random(256) as u8][random(3)];
            }
            let memory = &mut Contents::plain(ADDRESS, file);
            let Some(dex) = &mut Dex::at(memory, ADDRESS) else { continue };
            for _ in 0..5 {
                let found = name(memory, dex, ADDRESS + random(original.len()) as u64);
                outcomes[usize::from(found.is_some())] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "unnamed and named: {outcomes:?}");
}
