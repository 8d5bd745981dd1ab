//! Everything that differs by operating system. No other layer names a system call.
//!
//! `linux`, `macos` and `windows` have the same modules, and `os` is the one that is built.

pub mod attributes;
pub mod console;
pub mod mount;
pub mod path;
pub mod permission;
pub mod read;
pub mod stat;
pub mod threads;
pub mod user;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(not(target_os = "linux"))]
mod not_linux;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(target_os = "macos")]
use macos as os;
pub use os::{bus_error, device, lock, mapping, write};
pub use path::{or_here, os_string};
#[cfg(windows)]
use windows as os;
