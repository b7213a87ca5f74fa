//! Programs that start as services do: as daemons, as another user, or under a supervisor.

mod attach;
mod changes_of_user;
mod daemons;
mod environment;
mod servers;
mod site;
mod supervisors;
mod traces;
