//! The error for a JVM that cannot be attached to, though it may be reached in another way.

use std::fmt;

/// The cause and its remedy, to follow "process N cannot be reached:".
#[derive(Debug)]
pub struct Obstacle(pub String);

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Obstacle {}
