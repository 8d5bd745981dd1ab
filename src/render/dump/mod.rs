//! The lines of `kafsck dump`.

mod batches;
mod decoded;
mod files;
mod hex;
mod printer;
mod row;

pub use decoded::{INTERNAL_TOPICS, Internal};
pub use files::unusable_filter;
pub use printer::Printer;
