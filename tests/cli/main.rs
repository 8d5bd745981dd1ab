//! The command line, tested on directories that real brokers wrote.

mod cases;
mod check;
mod compare;
mod disks;
mod dump;
mod dump_log;
mod explain;
mod forge;
mod groups;
mod large_state;
mod limits;
mod metadata;
mod mutation;
mod offsets;
mod recover;
mod repair;
mod salvage;
mod saved;
mod support;
mod survivors;
mod transactions;
mod undo;
