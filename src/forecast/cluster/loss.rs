//! What a partition loses if one replica becomes its leader, and the others truncate their logs to match.

use crate::facts::cluster::history::{History, ReplicaHistory};
use crate::facts::cluster::node::Replica;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::summary::LossCause;
use crate::format::Offset;

/// Offsets of the winning history that are intact on some disk now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ElectionLoss {
    /// After the leader's log end, and below some replica's high watermark.
    pub committed: OffsetSet,
    /// Above those, where the in-sync replicas that lack them have all lost unflushed writes. The checkpoint of the
    /// high watermark is some seconds old, so producers may have had them acknowledged.
    pub maybe_committed: OffsetSet,
    /// The rest after its log end.
    pub uncommitted: OffsetSet,
    /// Committed ones in its gaps, which consumers skip. Those before its first segment, the followers delete too.
    pub skipped: OffsetSet,
}

impl ElectionLoss {
    /// `leader` is `None` for a replica that starts empty. The result is `None` if the leader's log end is not known.
    pub(super) fn of(
        history: &History,
        leader: Option<(&ReplicaHistory, &Replica)>,
        maybe_committed_end: Offset,
    ) -> Option<Self> {
        let (mut end, mut gaps) = (Offset::ZERO, OffsetSet::default());
        if let Some((own, replica)) = leader {
            end = replica.end_at_start?.min(own.divergence.map_or(Offset::MAX, |it| it.latest));
            // Consumers stop at damaged bytes, and go on after a repair. They never come back for a gap.
            let is_skipped = |cause| matches!(cause, LossCause::Missing | LossCause::Salvaged);
            let head = OffsetSet::of(Offset::ZERO..replica.summary.offsets.start);
            gaps = own.lacks.shared_with(&replica.summary.lost_by(is_skipped).with(&head).with(&own.lost_segments));
        }
        let truncated = history.winning.within(end..Offset::MAX);
        let uncertain_end = maybe_committed_end.max(history.committed_end);
        Some(Self {
            committed: truncated.within(Offset::ZERO..history.committed_end),
            maybe_committed: truncated.within(history.committed_end..uncertain_end),
            uncommitted: truncated.within(uncertain_end..Offset::MAX),
            skipped: gaps.within(Offset::ZERO..end.min(uncertain_end)),
        })
    }

    /// The records that producers may have had acknowledged, and that no replica has afterwards.
    pub fn acknowledged(&self) -> OffsetSet {
        self.committed.with(&self.maybe_committed)
    }

    pub fn is_harmful(&self) -> bool {
        !self.committed.is_empty() || !self.maybe_committed.is_empty() || !self.skipped.is_empty()
    }

    /// The greater is the worse.
    pub(super) fn weight(&self) -> [u64; 3] {
        [&self.acknowledged(), &self.skipped, &self.uncommitted].map(OffsetSet::offset_count)
    }
}
