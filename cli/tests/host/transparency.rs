//! `record` between a command and its shell or container.
