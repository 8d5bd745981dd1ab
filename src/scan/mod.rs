//! The one segment walker, and the parallel pass that turns files into small summaries.

pub mod damage;
pub mod folder;
pub mod log;
mod placement;
mod resync;
pub mod seek;
pub mod walker;
