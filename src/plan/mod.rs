//! From findings to a plan: a value that can be printed, tested and journalled. A plan is worked out
//! on an overlay of the disk, and the gate approves it there, before anything is written.

pub mod action;
mod actions;
pub mod assessment;
mod cluster;
pub mod consent;
mod draft;
pub mod gate;
mod peers;
mod planner;
pub mod recover;
pub mod repair;
pub mod rescue;
mod suspects;
pub mod wanted;

pub use planner::{Plan, Skipped};
