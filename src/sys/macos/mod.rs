//! macOS.

pub mod acl;
pub mod file;
mod mount;

pub use super::not_linux::{bus_error, device, mapping};
pub use super::unix::{attributes, lock, user, write};
