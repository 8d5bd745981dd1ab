//! A tar or zip archive as a directory. Its members' names stay in memory and never reach the file system. Their bytes
//! stay in a plain tar, and otherwise go into one scratch file that has no name.

mod builder;
pub mod file;
mod headers;
pub mod input;
pub mod opened;
mod padding;
pub mod scratch;
mod sparse;
mod tar;
pub mod tree;
pub mod unpack;
mod zip;
