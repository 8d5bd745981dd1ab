//! What the library gives a Rust test. Its types are plain values, so that the layers below can change.

mod forecast;
mod records;

use std::path::Path;

pub use self::forecast::{Forecast, PartitionForecast};
pub use self::records::{Header, Record, Records, records};
use crate::check::report::Report;
use crate::error::Error;
use crate::facts::options::Options;
use crate::state::nodes;
use crate::store::Store;
use crate::sys::threads;

/// Does what `kafsck check --deep PATH...` does. It never writes.
///
/// # Errors
///
/// If a path does not exist or holds no Kafka files. Damage is not an error, but a finding.
pub fn check(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Report, Error> {
    let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
    threads::start(None);
    let store = Store::default();
    let options = Options { deep: true, ..Options::default() };
    Ok(crate::check::check(&store, &nodes::find(&store, &paths, None)?, &options))
}
