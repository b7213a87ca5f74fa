//! Programs that start as services do: as daemons, as another user, or under a supervisor.

mod attach;
mod environment;
mod site;
