//! What Linux and macOS share.

pub mod attributes;
pub mod lock;
mod stat;
pub mod user;
pub mod write;
