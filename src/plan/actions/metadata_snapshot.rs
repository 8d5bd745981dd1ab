//! Corrects one flipped bit or one batch header in a metadata snapshot.

use std::path::Path;

use super::log::flip_back;
use crate::plan::action::{Action, Reason, Step, content_of, overwriting};
use crate::scan::metadata_snapshot::Correction;
use crate::store::Store;
use crate::words::grouped;

pub fn correct(store: &Store, path: &Path, correction: &Correction) -> Result<Action, Reason> {
    let (splice, step) = match correction {
        Correction::Bit(bit) => flip_back(store, path, *bit)?,
        Correction::Header(position, bytes) => {
            let description = format!("Correct the header of the batch at position {}.", grouped(position));
            (overwriting(*position, bytes.clone()), Step::safe(path, description))
        }
    };
    let mut action = Action::of(step);
    action.write(path, content_of(store, path)?.spliced([splice]));
    Ok(action)
}
