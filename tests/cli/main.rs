//! Runs the real binary on copies of the recorded log directories.
#![allow(dead_code)]

mod cases;
mod compare;
mod dump;
mod dump_log;
mod forge;
mod groups;
mod large_state;
mod metadata;
mod mutation;
mod recover;
mod repair;
mod salvage;
mod support;
mod survivors;
mod undo;
mod transactions;
