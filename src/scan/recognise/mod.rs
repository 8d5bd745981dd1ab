//! Says what a directory or a file is, and which topic a log belongs to, from their contents. Every command gets
//! the answer from here, through [`super::discover`].

mod directory;
mod file;
mod topic;

pub use directory::{Directory, directory};
pub use file::{File, Search, file, has_written_header, is_well_formed, problem_of};
pub use topic::{has_metadata_segment, has_secret, internal_topic, is_listed_by_broker};
