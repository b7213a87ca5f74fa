//! What a trace tells of a command line.
