//! The only code that writes to a log directory: the lock, the journal, the steps and their undoing.

mod abandon;
mod activity;
mod identity;
pub mod interrupted;
pub mod journal;
mod lock;
mod mark;
mod method;
mod neighbours;
mod preflight;
mod prepare;
mod relocate;
mod run;
mod schedule;
mod series;
pub mod session;
mod splice;
mod step;
mod survey;
#[cfg(test)]
mod tests;
pub mod undo;
mod writer;
