//! Segments that were downloaded from tiered storage, compared with `__remote_log_metadata`.

pub mod download;
pub mod recorded;
