//! Repairs a log that has lost batches, in the best way that the operator allows: it corrects, restores from
//! another replica, refetches or salvages.

mod ambiguous_offset;
mod catch_up;
mod choose;
mod cleaned_alike;
mod contradicted;
mod coordinators;
mod copy;
mod correct;
mod decision;
mod doubts;
mod foreign;
mod gap;
mod keys;
mod log_start;
mod markers;
mod metadata_log;
mod move_batches;
mod other_files;
mod proof;
mod refetch;
mod replace;
mod restore;
mod restore_snapshot;
mod salvage;
mod source_node;
mod source_replica;
mod sources;
mod splice;
mod undecided;

pub use catch_up::{catch_up, create_directory};
pub use choose::{epochs_from_replica, log_start_from_replica, log_start_of_replica, repair, repair_head};
pub use contradicted::Contradictions;
pub use coordinators::CoordinatorCache;
pub use correct::{correct, flip_back, trim};
pub use doubts::open_log;
pub use foreign::erase_foreign_batches;
pub use refetch::instead_of as refetch_instead;
pub use restore_snapshot::restore_snapshot;
pub use source_node::SourceNode;
