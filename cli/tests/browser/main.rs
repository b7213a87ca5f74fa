//! What needs Node.js and a browser: the page, and the readers that are web apps.

mod page;
mod traces;
mod web_readers;
