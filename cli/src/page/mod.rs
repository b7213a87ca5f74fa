//! The flame-graph page: one HTML file that holds its style, its script and its data.
//!
//! `model.js` describes the data, `view.js` what the user has chosen, and `main.js` draws the one by
//! the other. The script puts data on the page only as text, never as markup.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::abridge::abridged;
use crate::json::{self, Object};
use crate::output::ReportHeader;
use crate::profile::Function;
use crate::profile::tree::Tree;
use crate::text::file_name;

/// Browsers refuse text of more than 512 MiB, which about 25 million samples or frames would make.
const MAX_ENTRIES: usize = 20_000_000;

const STYLES: [&str; 4] = [
    include_str!("page.css"),
    include_str!("timeline.css"),
    include_str!("graph.css"),
    include_str!("table.css"),
];

/// Each after the modules that it needs as it loads.
const MODULES: &[&str] = &[
    include_str!("text.js"),
    include_str!("dom.js"),
    include_str!("memo.js"),
    include_str!("model.js"),
    include_str!("sums.js"),
    include_str!("samples.js"),
    include_str!("zoom.js"),
    include_str!("names.js"),
    include_str!("search.js"),
    include_str!("matches.js"),
    include_str!("address.js"),
    include_str!("view.js"),
    include_str!("boxes.js"),
    include_str!("colors.js"),
    include_str!("layout.js"),
    include_str!("painter.js"),
    include_str!("tooltip.js"),
    include_str!("flame.js"),
    include_str!("table.js"),
    include_str!("calls.js"),
    include_str!("markers.js"),
    include_str!("activity.js"),
    include_str!("lanes.js"),
    include_str!("range.js"),
    include_str!("states.js"),
    include_str!("timeline.js"),
    include_str!("profile.js"),
    include_str!("comparison.js"),
    include_str!("header.js"),
    include_str!("splitter.js"),
    include_str!("controls.js"),
    include_str!("main.js"),
];

pub struct Page<'a> {
    pub header: &'a ReportHeader,
    /// Each with its source file, if that is known.
    pub functions: Vec<(&'a Function, &'a str)>,
    /// Its items are positions in `functions`.
    pub stacks: &'a Tree,
    /// How many weights the page will hold.
    pub weights: usize,
}

impl Page<'_> {
    /// `add_weights` adds either `clocks` or a `comparison` to the data.
    pub fn write(
        &self,
        out: &mut dyn Write,
        add_weights: impl FnOnce(&mut Object) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.weights + self.stacks.size() > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "a page holds at most {MAX_ENTRIES} samples and frames; choose fewer with a filter"
            )));
        }
        let (head, body) = include_str!("page.html").split_once("</head>").expect("it has a head");
        write!(out, "{head}<style>\n{}</style>\n</head>", STYLES.concat())?;
        let (body, tail) = body.split_once("</body>").expect("it has a body");
        write!(out, "{body}<script id=\"data\" type=\"application/json\">")?;
        json::object(&mut InScript(out), |data| {
            data.value("title", &self.header.title)?;
            data.list("summary", &self.header.summary)?;
            data.list("warnings", &self.header.warnings)?;
            let functions = self.functions.iter();
            data.list(
                "functions",
                functions.map(|(f, file)| (&f.name, file_name(&f.module), file)),
            )?;
            let shortened = self.functions.iter().map(|(f, _)| match abridged(&f.name) {
                Cow::Borrowed(_) => None,
                Cow::Owned(label) => Some(label),
            });
            data.list("labels", shortened)?;
            data.list("parentSteps", self.stacks.nodes().map(|(id, node)| id - node.parent))?;
            data.list("nodeFunctions", self.stacks.nodes().map(|(_, node)| node.item))?;
            add_weights(data)
        })?;
        writeln!(out, "</script>\n<script type=\"module\">")?;
        // A page in one file cannot import, so the modules become one.
        let mut is_in_import = false;
        for line in MODULES.iter().flat_map(|module| module.lines()) {
            if is_in_import || line.starts_with("import ") {
                is_in_import = !line.ends_with(';');
            } else {
                writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
            }
        }
        write!(out, "</script>\n</body>{tail}")
    }
}

/// Escapes `<` in JSON, where it occurs only in strings, so that no name can end the element.
struct InScript<'a>(&'a mut dyn Write);

impl Write for InScript<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes.iter().position(|&byte| byte == b'<') {
            Some(0) => self.0.write_all(br"\u003c").map(|()| 1),
            end => self.0.write(&bytes[..end.unwrap_or(bytes.len())]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
