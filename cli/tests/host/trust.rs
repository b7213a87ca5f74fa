//! Processes that write over their channel, or lie through it.
