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
mod support;
mod transactions;
