//! Writes JSON as it is made, so that a million samples never stand in memory as a document.

use std::io::{self, Write};

use serde::Serialize;

/// An object whose members are being written.
pub struct Object<'a> {
    out: &'a mut dyn Write,
    is_empty: bool,
}

pub fn object(
    out: &mut dyn Write,
    fill: impl FnOnce(&mut Object) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"{")?;
    fill(&mut Object { out, is_empty: true })?;
    out.write_all(b"}")
}

fn array<T>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write_item(out, item)?;
    }
    out.write_all(b"]")
}

impl Object<'_> {
    pub fn value(&mut self, key: &'static str, value: impl Serialize) -> io::Result<()> {
        Ok(serde_json::to_writer(self.member(key)?, &value)?)
    }

    pub fn list(
        &mut self,
        key: &'static str,
        values: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        array(self.member(key)?, values, |out, value| Ok(serde_json::to_writer(out, &value)?))
    }

    pub fn object(
        &mut self,
        key: &'static str,
        fill: impl FnOnce(&mut Object) -> io::Result<()>,
    ) -> io::Result<()> {
        object(self.member(key)?, fill)
    }

    /// A list with an object for each item.
    pub fn objects<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Object, T) -> io::Result<()>,
    ) -> io::Result<()> {
        array(self.member(key)?, items, |out, item| object(out, |fields| fill(fields, item)))
    }

    fn member(&mut self, key: &'static str) -> io::Result<&mut dyn Write> {
        let separator = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.out, "{separator}\"{key}\":")?;
        Ok(self.out)
    }
}
