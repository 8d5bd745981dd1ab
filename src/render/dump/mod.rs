//! The lines of `kafsck dump`.

mod batches;
mod digits;
mod escape;
mod fields;
mod files;
mod hex;
mod layout;
mod page;
mod printer;
#[cfg(target_arch = "x86_64")]
mod quotes;
mod replicas;
mod row;
mod schemas;
mod table;

pub use fields::Fields;
pub use files::unusable_filter;
pub use layout::Layout;
pub use page::Page;
pub use printer::Printer;
pub use replicas::print_once;
