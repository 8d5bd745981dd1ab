//! What a walk gives its caller.

use std::path::Path;

use super::decoded::Decoder;
use super::status::Status;
use crate::finding::Finding;
use crate::format::batch::Header;
use crate::format::names::TopicPartition;
use crate::format::record::Record;
use crate::format::{Offset, Position};
use crate::scan::walker::Batch;

/// Gathers what one thread finds in a part of one file.
pub trait Collector {
    /// Forgets what it has gathered.
    fn start(&mut self, origin: &Origin);
    fn batch(&mut self, position: Position, header: &Header, crc_matches: bool);
    fn record(&mut self, found: &Found);
    fn mark(&mut self, mark: Mark);
    /// The memory that it uses.
    fn size_bytes(&self) -> usize;
}

pub struct Origin<'a> {
    pub path: &'a Path,
    /// `None` where neither a name nor the records show it.
    pub topic: Option<&'a str>,
    pub partition: &'a TopicPartition,
}

pub struct Found<'a> {
    pub batch: &'a Batch,
    pub record: &'a Record<'a>,
    pub status: Status,
    pub crc_matches: bool,
    pub decoder: &'a Decoder,
}

/// What is said among the data.
pub enum Mark {
    Finding(Box<Finding>),
    /// `--committed` left out a batch, because the outcome of its transaction is in doubt.
    Withheld {
        first_offset: Offset,
        records: u64,
    },
}

impl From<Finding> for Mark {
    fn from(finding: Finding) -> Self {
        Self::Finding(finding.into())
    }
}
