//! Hosts that run out of memory, or lock it.
