//! Linux.

pub mod acl;
pub mod bus_error;
pub mod device;
pub mod file;
pub mod mapping;
mod mount;

pub use super::unix::{attributes, lock, user, write};
