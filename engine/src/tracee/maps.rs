//! A process's list of mappings, as `/proc/PID/maps` gives it.

use std::ops::Range;

#[derive(Clone, Default)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_writable: bool,
    pub is_executable: bool,
    pub file_offset: u64,
    pub inode: u64,
    /// Empty for plain anonymous memory.
    pub path: Vec<u8>,
}

/// In the order of their addresses.
#[derive(Default)]
pub struct Maps(pub Vec<Region>);

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

impl Region {
    /// Where in its file an address of the region lies.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.file_offset.wrapping_add(address.wrapping_sub(self.addresses.start))
    }

    /// Whether it maps the channel that has this inode.
    pub fn is_channel(&self, inode: u64) -> bool {
        self.inode == inode && self.path.starts_with(b"/memfd:stackbeat-slots")
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut ends = fields.next()?.split(|&byte| byte == b'-');
        let addresses = number(ends.next()?, 16)?..number(ends.next()?, 16)?;
        let access = fields.next()?;
        Some(Self {
            addresses,
            is_writable: access.contains(&b'w'),
            is_executable: access.contains(&b'x'),
            file_offset: number(fields.next()?, 16)?,
            inode: number(fields.nth(1)?, 10)?,
            path: fields.next().unwrap_or_default().trim_ascii_start().into(),
        })
    }
}

impl Maps {
    pub fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(Region::parse).collect())
    }

    /// The regions up to and including the one that holds `address`; none if there is no such one.
    pub fn up_to(&self, address: u64) -> &[Region] {
        let before = &self.0[..self.0.partition_point(|region| region.addresses.start <= address)];
        if before.last().is_some_and(|last| address < last.addresses.end) { before } else { &[] }
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        self.up_to(address).last()
    }
}
