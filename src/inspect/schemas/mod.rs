//! Finds Schema Registry's schemas on the disk, and decodes keys and values with them.

pub mod decoder;
pub mod files;
mod find;
mod record;
pub mod registry;
#[cfg(test)]
mod tests;
mod topic;

pub use find::Finder;
pub use record::{DecodedPart, DecodedRecord, is_key};
