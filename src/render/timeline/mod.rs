//! A timeline, as text and as JSON.

mod json;
pub(super) mod lines;
pub(super) mod opening;
mod partition;
pub(super) mod phrases;
pub(super) mod sentence;
mod text;

pub use json::json;
pub use text::text;
