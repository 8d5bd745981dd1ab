//! Clauses 1 and 5, on the batches themselves. Equal offsets do not show that a replica has what another gives up:
//! it may have another partition's batches there, or have lost a compacted segment without a trace.

use std::ops::ControlFlow::Break;

use crate::facts::cluster::compacted::{superseded_value, with_latest_values};
use crate::facts::cluster::history::ReplicaHistory;
use crate::facts::cluster::node::Replica;
use crate::facts::cluster::offset_set::OffsetSet;
use crate::facts::cluster::origin::{self, Standing};
use crate::facts::cluster::reread::LocalReplica;
use crate::facts::partition::PartitionFacts;
use crate::forecast::cluster::PartitionElection;
use crate::format::Offset;
use crate::format::batch::Header;
use crate::plan::action::{Grade, Step};
use crate::plan::cluster::ClusterAssessment;
use crate::plan::peers::is_reliable;
use crate::plan::suspects::find_batch;
use crate::scan::segment::Segment;
use crate::sys::path::Shown;
use crate::words;

/// One partition's replicas, before or after a plan.
pub struct Replicas<'a> {
    cluster: &'a ClusterAssessment,
    election: &'a PartitionElection,
    /// Those on this machine.
    local: Vec<Local<'a>>,
}

struct Local<'a> {
    history: &'a ReplicaHistory,
    replica: &'a Replica,
    facts: &'a PartitionFacts,
}

/// What the steps would do wrong. `is_kept_elsewhere` is set if the operator says that a broker which was not given leads.
pub fn compare(before: &Replicas, after: &Replicas, steps: &[&Step], is_kept_elsewhere: bool) -> Option<String> {
    spread_suspect(before, after, steps).or_else(|| revived_value(before, after, steps)).or_else(|| {
        before.local.iter().find_map(|own| {
            let relies_on_others = |step: &&&Step| {
                step.owner == own.facts.path()
                    && (step.restores || (step.grade == Grade::Refetch && !is_kept_elsewhere))
            };
            let given_up: OffsetSet =
                steps.iter().filter(relies_on_others).filter_map(|it| it.gives_up.clone()).collect();
            let erasures = steps.iter().filter(|step| step.owner == own.facts.path() && step.erases_foreign_batches);
            let given_up = given_up.without(&erasures.filter_map(|step| step.gives_up.clone()).collect());
            let given_up = Some(given_up.shared_with(&own.history.intact)).filter(|it| !it.is_empty())?;
            let Some((old, kept)) = own.open(before).zip(after.local.iter().map(|it| it.open(after)).collect()) else {
                return Some("rely on a replica that cannot be read".to_owned());
            };
            let removal = Removal { before, after, own, old, kept, given_up };
            removal.contradicted_batch().or_else(|| removal.last_values())
        })
    })
}

fn spread_suspect(before: &Replicas, after: &Replicas, steps: &[&Step]) -> Option<String> {
    before.local.iter().find_map(|source| {
        let path = source.facts.path();
        let others = || after.local.iter().filter(|it| it.facts.path() != path && it.is_restored_by(steps));
        let suspect = before.cluster.first_suspects.at(path).iter().find(|suspect| {
            let is_copied = |batch: &Header| {
                others()
                    .any(|it| find_batch(&after.cluster.store, it.facts, &batch.offsets(), |it| it == batch).is_some())
            };
            find_batch(&before.cluster.store, source.facts, &suspect.offsets, is_copied).is_some()
        })?;
        let offsets = words::offsets(&suspect.offsets);
        Some(format!("copy {offsets} from {}, whose batches there may be another partition's", path.shown()))
    })
}

/// A splice of two compacted logs can put a value in without the tombstone that follows it.
fn revived_value(before: &Replicas, after: &Replicas, steps: &[&Step]) -> Option<String> {
    let cleaned_below =
        |it: &Local| Some(it.replica.summary.compacted.as_ref()?.cleaner_offset.max(it.replica.summary.cleaned_below));
    let cleaned_below = before.local.iter().chain(&after.local).filter_map(cleaned_below).max()?;
    after.local.iter().filter(|own| own.is_restored_by(steps)).find_map(|own| {
        let (old, others): (Vec<_>, Vec<_>) = before.local.iter().partition(|it| it.facts.path() == own.facts.path());
        let restored = old.iter().fold(own.history.intact.clone(), |new, old| new.without(&old.history.intact));
        restored.span().filter(|span| span.start < cleaned_below)?;
        let open =
            |other: &Local<'_>| Some((other.open(before)?, other.history.intact.shared_with(&own.history.intact)));
        let offset =
            superseded_value(&own.open(after)?, &Vec::from_iter(others.into_iter().filter_map(open)), &restored)?;
        Some(format!("serve the value at offset {offset} again, though another replica has a later record of its key"))
    })
}

/// What one replica gives up because others are said to have it.
struct Removal<'a> {
    before: &'a Replicas<'a>,
    after: &'a Replicas<'a>,
    own: &'a Local<'a>,
    old: LocalReplica<'a>,
    /// One for each of `after.local`.
    kept: Vec<LocalReplica<'a>>,
    given_up: OffsetSet,
}

impl Removal<'_> {
    /// Of two different batches at one offset of one history, one is another partition's. The last copy of either may
    /// go only if the other is confirmed, and it is not.
    fn contradicted_batch(&self) -> Option<String> {
        let (before, after) = (self.before, self.after);
        let mut differences = after.local.iter().zip(&self.kept).filter_map(|(other, kept)| {
            let shared = self.given_up.shared_with(&other.history.intact).span()?;
            if let Break(offset) = self.old.first_difference(kept, shared)? { Some(offset) } else { None }
        });
        let is_lost = |offset: &Offset| {
            let (at, path) = (*offset..*offset + 1, self.own.facts.path());
            // Salvage may have written a marker.
            let Some(batch) = find_batch(&before.cluster.store, self.own.facts, &at, |it| !it.is_control()) else {
                return false;
            };
            let has_it =
                |other: &Local| find_batch(&after.cluster.store, other.facts, &at, |it| *it == batch).is_some();
            let is_other = |other: &&Local| other.facts.path() != path && other.history.intact.overlaps(&at);
            // The plan may have repaired another part of the segment.
            let is_repaired = |other: &Local| other.segment_with(*offset).is_some_and(origin::is_confirmed);
            let is_disproved = !self.own.is_confirmed_at(*offset)
                && (before.local.iter().filter(is_other).any(|other| other.is_confirmed_at(*offset))
                    || after.local.iter().filter(is_other).any(is_repaired));
            !is_disproved && !after.local.iter().any(has_it)
        };
        let offset = differences.find(is_lost)?;
        Some(format!("give up the batch at offset {offset} for another replica's, which may be another partition's"))
    }

    /// In a compacted log, a key's latest value that lies between the segments of every replica afterwards.
    fn last_values(&self) -> Option<String> {
        let (summary, after) = (&self.own.replica.summary, self.after);
        let cleaner_offset = summary.compacted.as_ref()?.cleaner_offset;
        let (mut gaps, mut cleaned_below) = (self.given_up.clone(), Offset::ZERO);
        for other in &after.election.history.replicas {
            let node = &after.cluster.summaries[other.node];
            let theirs = &node.replicas[other.replica].summary;
            if node.is_digest() && !is_reliable(node) {
                continue;
            }
            let segments = theirs.compacted.as_ref().map(|log| log.segments.iter().cloned().collect());
            gaps = gaps.without(&segments.map_or(other.intact.clone(), |it: OffsetSet| it.shared_with(&other.intact)));
            cleaned_below = cleaned_below.max(theirs.cleaned_below);
        }
        // Another cleaner may have removed a key together with a tombstone that this replica never had, or has lost.
        let missed = OffsetSet::of(cleaner_offset..cleaned_below).without(&self.own.history.intact);
        let others = self.before.election.history.replicas.iter().filter(|it| it.node != self.own.history.node);
        let from = others.map(|other| other.deleted_below).min().max(missed.span().map(|span| span.end));
        let gaps = gaps.within(from.unwrap_or_default()..Offset::MAX);
        let lost = with_latest_values(&self.old, &self.kept, &gaps).unwrap_or(gaps).span()?;
        Some(format!("remove the last copy of some keys' latest values, within {}", words::offsets(&lost)))
    }
}

impl<'a> Replicas<'a> {
    pub fn of(cluster: &'a ClusterAssessment, election: &'a PartitionElection) -> Self {
        let local = cluster.replicas_of(&election.history.name).filter_map(|(node, facts)| {
            let peers = cluster.peers(node, facts).filter(|peers| std::ptr::eq(peers.election, election))?;
            Some(Local { history: peers.own, replica: &cluster.summaries[node].replicas[peers.own.replica], facts })
        });
        Self { cluster, election, local: local.collect() }
    }
}

impl<'a> Local<'a> {
    fn is_restored_by(&self, steps: &[&Step]) -> bool {
        steps.iter().any(|step| step.restores && step.owner == self.facts.path())
    }

    fn open<'b>(&self, among: &Replicas<'b>) -> Option<LocalReplica<'b>> {
        LocalReplica::open(&among.cluster.store, self.replica)
    }

    /// Whether its own files or another replica show that its batch at that offset is this partition's.
    fn is_confirmed_at(&self, offset: Offset) -> bool {
        let short_run = self.replica.summary.origins.short_run_with(offset);
        self.segment_with(offset).is_some_and(origin::is_one_run)
            && short_run.is_none_or(|run| run.standing == Standing::Confirmed)
    }

    fn segment_with(&self, offset: Offset) -> Option<&'a Segment> {
        let segments = &self.facts.scan.segments;
        segments[..segments.partition_point(|segment| segment.files.base_offset <= offset)].last()
    }
}
