//! Stack maps of the releases and instruction sets that no live ART here has, and damaged ones.

use stackbeat_sampler::unwind::CallFrame;
use stackbeat_sampler::unwind::isa::Isa;

use super::code_info::{Bounds, CodeInfo, MethodRef, Scope};
use super::code_search::code_before;
use super::method::JavaMethod;
use super::position::scopes_at;
use super::quick_frame::{self, FrameStage};
use super::version::OatVersion;
use crate::tracee::tests::random_numbers;
use crate::tracee::xz::Contents;

const DATA: u64 = 0x7000_0000_1000;
const CODE: u64 = DATA + 256;
/// A part of the data that nothing uses.
const ZEROS: u64 = DATA + 192;
const NONE: u32 = u32::MAX;

/// A method whose inlined callee is a loop, as ART compiles it for arm64.
const INSTRUCTIONS: [u32; 12] = [
    0xd140_0bf0, // sub x16, sp, #8192
    0xb940_021f, // ldr wzr, [x16]
    0xf81e_0fe0, // str x0, [sp, #-32]!
    0xa901_7bf6, // stp x22, lr, [sp, #16]
    0x5280_0000, // mov w0, #0
    0x1100_0400, // head: add w0, w0, #1
    0x3400_0061, // cbz w1, exit
    0xf940_02b5, // ldr x21, [x21]
    0x17ff_fffd, // b head
    0xa941_7bf6, // exit: ldp x22, lr, [sp, #16]
    0x9100_83ff, // add sp, sp, #32
    0xd65f_03c0, // ret
];

#[derive(Default)]
struct Bits(Vec<bool>);

impl Bits {
    fn put(&mut self, value: u32, bits: u32) {
        self.0.extend((0..bits).map(|bit| value >> bit & 1 == 1));
    }

    fn numbers(&mut self, numbers: &[u32]) {
        let bytes = |number: u32| if number <= 11 { 0 } else { number.ilog2() / 8 + 1 };
        numbers.iter().for_each(|&it| self.put(if it <= 11 { it } else { 11 + bytes(it) }, 4));
        numbers.iter().for_each(|&it| self.put(it, 8 * bytes(it)));
    }

    fn table(&mut self, rows: &[&[u32]]) {
        let width = |column: usize| {
            rows.iter().map(|row| 32 - row[column].wrapping_add(1).leading_zeros()).max().unwrap()
        };
        let widths = Vec::from_iter((0..rows[0].len()).map(width));
        self.numbers(&[&[rows.len() as u32], &widths[..]].concat());
        for (cell, &bits) in rows.iter().flat_map(|row| row.iter().zip(&widths)) {
            self.put(cell.wrapping_add(1), bits);
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let byte =
            |bits: &[bool]| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
        self.0.chunks(8).map(byte).collect()
    }
}

/// The words before code whose `CodeInfo` lies that far back.
fn header(version: u32, offset: u32, size: u32) -> [u32; 2] {
    match version {
        183 => [offset, size],
        ..239 => [0, 1 << 30 | offset],
        _ => [0, offset],
    }
}

/// The bytes from `DATA` on, as that version's source lays them out.
fn oat_bytes(version: u32) -> Vec<u8> {
    let (mut bits, size) = (Bits::default(), 4 * INSTRUCTIONS.len() as u32);
    let (saved, tables) = (1 << 30 | 1 << 22, 0b1_1001);
    match version {
        183 => bits.numbers(&[1, 2, saved, 0, 5, tables]),
        _ => bits.numbers(&[1, size, 2, saved, 0, 5, tables]),
    }
    bits.table(&[
        &[NONE, 2, 0, NONE, NONE, NONE, NONE, NONE],
        &[NONE, 8, 300, NONE, NONE, 0, NONE, NONE],
    ]);
    bits.table(&[&[NONE, 7, 0, NONE, NONE, 9]]);
    bits.table(&[if version < 225 { &[4000] } else { &[4000, 0, 3] }]);
    let mut bytes = bits.bytes();
    bytes.resize(248, 0);
    let header = header(version, 256, size);
    bytes.extend(header.iter().chain(&INSTRUCTIONS).chain(&[0; 4]).flat_map(|it| it.to_le_bytes()));
    bytes
}

fn bounds(version: u32) -> Bounds {
    let layout = OatVersion(version).layout().unwrap();
    Bounds { layout, isa: Isa::Aarch64, data: DATA..DATA + 240 }
}

fn interrupted(pc: u64) -> CallFrame {
    CallFrame { pc, sp: 0, fp: 0, is_return: false }
}

#[test]
fn each_release_gives_the_method_that_is_inlined_around_a_loop() {
    for version in [183, 195, 199, 225, 230, 236, 239, 244, 254, 259] {
        let memory = &mut Contents::plain(DATA, oat_bytes(version));
        let code = code_before(memory, &bounds(version), CODE + 40).expect("a header");
        assert_eq!((code.start, code.end, code.frame_bytes), (CODE, CODE + 48, 32), "{version}");
        let method = match version {
            ..225 => MethodRef::SameFile(4000),
            _ => MethodRef::BootFile { file: 3, method: 4000 },
        };
        let outer = |dex_pc| Scope { method: MethodRef::Compiled, dex_pc };
        for index in 3..12 {
            let expected = match index {
                5..=8 => vec![outer(Some(300)), Scope { method, dex_pc: Some(7) }],
                _ => vec![outer(None)],
            };
            let found = scopes_at(memory, &code, interrupted(CODE + 4 * index));
            assert_eq!(found, Some(expected), "version {version}, instruction {index}");
        }
    }
    assert!([0, 170, 260].iter().all(|&version| OatVersion(version).layout().is_none()));
}

#[test]
fn each_instruction_on_arm64_has_the_frame_that_it_has_made_so_far() {
    let memory = &mut Contents::plain(DATA, oat_bytes(259));
    let code = CodeInfo::at(memory, &bounds(259), CODE).unwrap();
    let frames = (0..12).map(|index| {
        let row = quick_frame::row(&code, FrameStage::at(memory, &code, CODE + 4 * index), 0);
        format!("{} {:?}", row.cfa.offset, row.return_address())
    });
    let mut expected = vec!["0 Unchanged"; 3];
    expected.push("32 Unchanged");
    expected.extend(["32 At(-8)"; 7]);
    expected.push("0 Unchanged");
    assert_eq!(Vec::from_iter(frames), expected);
}

/// Puts a header just before `start`. On Android 11 it gives the code that size.
fn put_header(bytes: &mut Vec<u8>, version: u32, start: u64, code_info: u64, size: u32) {
    let (at, offset) = ((start - DATA) as usize, (start - code_info) as u32);
    bytes.resize(bytes.len().max(at + 64), 0);
    let header = header(version, offset, size).map(u32::to_le_bytes);
    bytes[at - 8..at].copy_from_slice(header.as_flattened());
}

fn start_of_code_at(bytes: &[u8], version: u32, address: u64) -> Option<u64> {
    let memory = &mut Contents::plain(DATA, bytes.into());
    code_before(memory, &bounds(version), address).map(|code| code.start)
}

#[test]
fn a_constant_that_looks_like_a_header_does_not_hide_the_method_around_it() {
    // The constant leads to zeros, or to a real `CodeInfo`. Its size reaches the address, or does not.
    let on_11 = [(183, ZEROS, 0x7f2c), (183, ZEROS, 4), (183, DATA, 48)];
    for (version, code_info, size) in on_11.into_iter().chain([(230, DATA, 0), (259, DATA, 0)]) {
        let mut bytes = oat_bytes(version);
        put_header(&mut bytes, version, CODE + 32, code_info, size);
        let memory = &mut Contents::plain(DATA, bytes.clone());
        assert!(CodeInfo::at(memory, &bounds(version), CODE + 32).is_some(), "it is no lookalike");
        let found = start_of_code_at(&bytes, version, CODE + 40);
        assert_eq!(found, Some(CODE), "version {version}, {code_info:#x}, size {size}");
    }
}

#[test]
fn code_with_no_frame_is_found_beside_constants_that_look_like_headers() {
    const LEAF_INFO: u64 = DATA + 128;
    let (leaf, stub) = (CODE + 64, CODE + 128);
    let (mut bytes, mut bits) = (oat_bytes(183), Bits::default());
    bits.numbers(&[0, 0, 1 << 30, 0, 2, 0]);
    let info = bits.bytes();
    bytes[(LEAF_INFO - DATA) as usize..][..info.len()].copy_from_slice(&info);
    put_header(&mut bytes, 183, leaf, LEAF_INFO, 48);
    put_header(&mut bytes, 183, stub, ZEROS, 16);
    for inside in [CODE + 32, leaf + 32] {
        put_header(&mut bytes, 183, inside, ZEROS, 0x7f2c);
    }
    for (address, start) in [(leaf + 8, leaf), (leaf + 40, leaf), (stub + 8, stub)] {
        assert_eq!(start_of_code_at(&bytes, 183, address), Some(start), "{address:#x}");
    }
}

#[test]
fn damage_gives_no_panic_and_mostly_no_answer() {
    let (mut random, mut refused) = (random_numbers(), 0);
    for round in 0..3000 {
        let version = [183, 230, 259][round % 3];
        let mut bytes = oat_bytes(version);
        for _ in 0..3 {
            bytes[random(40)] = random(256) as u8;
        }
        let memory = &mut Contents::plain(DATA, bytes);
        let code = code_before(memory, &bounds(version), CODE + 24);
        let scopes = code.and_then(|code| {
            quick_frame::row(&code, FrameStage::at(memory, &code, CODE + 24), 0);
            scopes_at(memory, &code, interrupted(CODE + 24))
        });
        refused += usize::from(scopes.is_none());
    }
    assert!(refused > 1000, "only {refused} were refused");
}

#[test]
fn shared_code_carries_no_one_methods_name() {
    for symbol in ["a.B.first [DEDUPED]", "void a.B.first(int) [DEDUPED]", "[DEDUPED]"] {
        let JavaMethod { class, name, .. } = JavaMethod::from_symbol(symbol.as_bytes());
        assert_eq!((&class[..], &name[..]), (&b""[..], &b"[DEDUPED]"[..]), "{symbol}");
    }
}
