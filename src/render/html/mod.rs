//! A check's report as one HTML page. The templates write all that can be read without scripts. The script draws the
//! map and the pictures from `data.rs`.

mod allowance;
mod data;
mod escape;
mod events;
mod findings;
mod page;
mod summary;
mod tables;

pub use page::{Contents, write};
