//! Runs the real binary on copies of the recorded log directories.
#![allow(dead_code)]

mod support;
