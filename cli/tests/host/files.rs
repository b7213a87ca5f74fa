//! Outputs that would replace other files, and traces whose file goes away.
