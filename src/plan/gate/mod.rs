//! The one gate. It compares the forecasts before and after a plan, and returns the only type that `apply` accepts.
//! `docs/repair.md` gives the five clauses that it enforces.

mod approve;
mod batches;
mod cluster;
mod records;
pub mod rescue;
mod start;
#[cfg(test)]
pub mod tests;
mod transactions;
pub mod undo;
mod view;

pub use approve::{Approved, approve};
pub use view::{Blame, Violation};
