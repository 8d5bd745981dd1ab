//! Windows, where log directories are only read.

pub mod file;
pub mod lock;
mod mount;
mod stat;
mod unsupported;
pub mod write;

pub use unsupported::{acl, attributes, user};

pub use super::not_linux::{bus_error, device, mapping};
