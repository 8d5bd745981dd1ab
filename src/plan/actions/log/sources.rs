//! Lists the replicas from which a partition can be restored: those on the other nodes of its cluster, those that
//! `--from-replica` names, and those in exports.

use std::cmp::Reverse;

use super::source_replica::SourceReplica;
use crate::facts::partition::PartitionFacts;
use crate::format::Offset;
use crate::format::identity::parse_topic_id;
use crate::format::names::{self, PartitionDirKind};
use crate::format::uuid::Uuid;
use crate::plan::action::Reason;
use crate::plan::actions::context::Context;
use crate::sys::path::Shown;

/// The other replicas of one partition.
#[derive(Default)]
pub struct Sources<'a> {
    /// In the order in which to ask them.
    pub replicas: Vec<SourceReplica<'a>>,
    /// Why there are no more.
    refusals: Vec<Reason>,
}

impl<'a> Sources<'a> {
    pub fn of(context: &Context<'a>, facts: &PartitionFacts) -> Self {
        let (mut sources, name) = (Self::default(), &facts.name().partition);
        let peers = context.peers(facts);
        let add_history = |source: &mut SourceReplica<'a>, node: usize| {
            let Some(theirs) = peers.and_then(|peers| peers.on_node(node)) else { return };
            source.suspects = context.cluster.suspects_in(name, theirs);
            if theirs.divergence.is_none() {
                source.gaps = theirs.lacks.within(Offset::ZERO..theirs.rank.log_end.end_offset);
            }
        };
        let others = context.cluster.replicas_of(name).filter(|(_, theirs)| theirs.path() != facts.path());
        for (node, theirs) in others.chain(Self::strays(context, facts)) {
            let mut source = SourceReplica::of(context.store, theirs);
            peers.iter().for_each(|peers| source.winning_below = peers.winning_below(node));
            if theirs.is_in_use() {
                add_history(&mut source, node);
            }
            source.take_epochs_from_batches(theirs);
            sources.admit(facts, source, topic_id(theirs));
        }
        let own_path = context.store.canonical(facts.path()).ok();
        for node in &context.shared.source_nodes {
            for (log_dir, at) in
                node.replicas_of(name).filter(|(_, at)| node.store.canonical(&at.path).ok() != own_path)
            {
                let file = node.store.read(&at.path.join(names::PARTITION_METADATA)).ok();
                match node.open(log_dir, at) {
                    Ok(mut source) => {
                        if let Some((peers, digest)) = peers.zip(node.digest) {
                            source.winning_below = peers.winning_below(digest);
                            add_history(&mut source, digest);
                        }
                        sources.admit(facts, source, file.and_then(|file| parse_topic_id(&file).ok()))
                    }
                    Err(reason) => sources.refusals.push(reason),
                }
            }
        }
        // Of two histories, the one with the later leader epoch wins.
        sources.replicas.sort_by_key(|it| Reverse((it.winning_below, it.epochs.last().map(|entry| entry.epoch))));
        if sources.replicas.is_empty() && sources.refusals.is_empty() {
            sources.refusals.push(match context.has_sources() {
                true => format!("No other replica of {name} was given on this machine."),
                false => "It needs another replica's files: add --from-replica DIR.".to_owned(),
            });
        }
        sources
    }

    /// The directories of this partition and topic id that the cluster's brokers have renamed to `-stray`.
    pub fn strays(
        context: &Context<'a>,
        facts: &PartitionFacts,
    ) -> impl Iterator<Item = (usize, &'a PartitionFacts)> + use<'a> {
        let (name, id, mut strays) = (&facts.name().partition, topic_id(facts), Vec::new());
        for (number, node) in
            context.cluster.nodes.iter().enumerate().filter(|_| context.cluster.is_cluster() && id.is_some())
        {
            for partitions in node.facts.log_dirs.iter().map(|log_dir| node.facts.partitions_in(log_dir)) {
                let named = partitions[partitions.partition_point(|it| it.name().partition < *name)..].iter();
                let named = named.take_while(|it| it.name().partition == *name);
                strays.extend(
                    named
                        .filter(|it| {
                            it.name().kind == PartitionDirKind::Stray
                                && it.scan.known_topic_id() == id
                                && it.path() != facts.path()
                        })
                        .map(|it| (number, it)),
                );
            }
        }
        strays.into_iter()
    }

    /// Asks each replica in turn, and gives the first answer or every refusal.
    pub fn ask<T>(&self, mut question: impl FnMut(&SourceReplica) -> Result<T, Reason>) -> Result<T, Reason> {
        let mut refusals = Vec::new();
        for source in &self.replicas {
            match question(source) {
                Ok(answer) => return Ok(answer),
                Err(reason) => refusals.push(reason),
            }
        }
        Err(self.explain(refusals))
    }

    /// The replicas' refusals, and why there are no other replicas to ask.
    pub fn explain(&self, mut refusals: Vec<Reason>) -> Reason {
        refusals.extend(self.refusals.iter().cloned());
        refusals.dedup();
        refusals.join(" ")
    }

    fn admit(&mut self, facts: &PartitionFacts, source: SourceReplica<'a>, its_topic_id: Option<Uuid>) {
        let [ours, theirs] = [&facts.log_dir, &source.log_dir].map(|it| it.dir.meta()?.cluster_id.as_deref());
        // The metadata log has the same topic id in every cluster.
        if facts.name().is_metadata_log() && ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs) {
            self.refusals.push(source.refusal("belongs to another cluster"));
        } else if !facts.name().is_metadata_log() && its_topic_id != topic_id(facts) {
            self.refusals.push(source.refusal("does not have this partition's topic id"));
        } else if source.log_dir.is_live {
            let log_dir = source.log_dir.dir.path.shown();
            self.refusals.push(format!("A broker is running on {log_dir}. Use --refetch, or a copy of its files."));
        } else {
            self.replicas.push(source);
        }
    }
}

/// Where `partition.metadata` is lost, the id that the plan will write there.
fn topic_id(facts: &PartitionFacts) -> Option<Uuid> {
    facts.scan.known_topic_id().or_else(|| facts.assignment.known()?.topic_id)
}
