//! What the HTML report draws: every replica's offsets, and what the next start does to it.

mod collector;
pub mod map;
pub mod replica;
pub mod stakes;

pub use collector::Collector;
