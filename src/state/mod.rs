//! What the cluster knew, replayed from its internal logs. Nothing here fails on damage: each answer
//! comes with the caveats that limit it.

pub mod archives;
pub mod caveat;
pub mod compacted;
pub mod coordinator;
pub mod deleted_offsets;
mod effects;
pub mod group_events;
pub mod groups;
pub mod image;
pub mod membership;
pub mod metadata_copy;
pub mod metadata_records;
mod node_grouping;
pub mod nodes;
pub mod remote_segments;
pub mod replay;
pub mod unchecked;
