//! Batches of one node in one file, for the repair of a node on another machine. `docs/remote.md` gives the layout.

mod hashes;
pub mod manifest;
pub mod read;
pub mod selection;
pub mod write;

#[cfg(test)]
mod tests;
