//! Copies log directories without their keys, values, headers and secrets. Each file is written anew from what is
//! known to be structure, and everything else is replaced.

pub(super) mod alias;
pub mod batches;
pub(super) mod file_names;
mod files;
mod filler;
mod headers;
mod indexes;
mod messages;
pub mod names;
pub mod text;
pub(super) mod tree;
