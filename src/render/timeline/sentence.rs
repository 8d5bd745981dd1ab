//! Puts events into words. Several events of one kind get one sentence.

use std::collections::HashMap;

use super::partition;
use super::phrases::{capitalized, end_of, ids, listed, name, named, partitions};
use crate::facts::cluster::offset_set::OffsetSet;
use crate::inspect::transactions::Verdict;
use crate::render::metadata::{acl_fields, config_resource, mechanism, quota_entity};
use crate::timeline::event::{
    AheadOfMetadata, Bound, BrokerChange, ChangedFile, Divergence, Event, Format, Kind, LastCommit, Loss, LossCause,
    OpenTransaction, Owner, QuorumElection, Setting, Shutdown, Stop, Topic,
};
use crate::words::{self, counted, duration};

/// `events` are one line of [`crate::timeline::fold`], or one event.
pub fn of(events: &[&Event]) -> String {
    let first = events[0];
    let own = &events[..events.iter().take_while(|event| event.kind.word() == first.kind.word()).count()];
    let mut text = match &first.kind {
        Kind::Partition { change, leader_epoch } if events.len() == 1 => {
            format!("{}: {}.", name(first), partition::change(change, *leader_epoch))
        }
        Kind::Partition { .. } => partition::summary(events),
        _ if own.len() < events.len() => format!("{} {}", of_one_kind(own), partition::summary(events)),
        _ => of_one_kind(own),
    };
    if let Some(branch) = first.branch.as_ref().filter(|_| !matches!(first.kind, Kind::MetadataDiverged)) {
        text += &format!(" (Only in the metadata of {}.)", named("node", branch.nodes.iter().copied()));
    }
    text
}

/// For several lines in which brokers fail. It leaves out the routine changes that they caused.
pub fn of_failures(events: &[&Event]) -> String {
    let (brokers, changes): (Vec<_>, Vec<_>) =
        events.iter().copied().filter(|it| it.kind.is_notable()).partition(|it| matches!(it.kind, Kind::Broker { .. }));
    let subject = named("Broker", brokers.iter().flat_map(|event| event.nodes()));
    let failed = (!brokers.is_empty()).then(|| format!("{subject} got fenced, or came back from an unclean stop. "));
    (failed.unwrap_or_default() + &partition::summary(&changes)).trim_end().to_owned()
}

fn of_one_kind(events: &[&Event]) -> String {
    let (first, count) = (events[0], events.len());
    let subject = |noun| capitalized(named(noun, events.iter().flat_map(|event| event.nodes())));
    let topics = || listed("topic", events.iter().map(|event| name(event)));
    match &first.kind {
        Kind::QuorumElection(election) => quorum_election(election),
        Kind::NoQuorumLeader => {
            let pause = duration(first.span.map_or(0, |span| span.end - span.start));
            format!("The quorum had no leader, or was down, for {pause}.")
        }
        Kind::ClockWentBack { by_ms } => format!("The metadata log's time goes back by {}.", duration(*by_ms)),
        Kind::VotersChanged { voters } => format!("The quorum's voters became {}.", ids(voters)),
        Kind::ControllerRegistered { .. } => format!("{} registered.", subject("controller")),
        Kind::ControllerUnregistered { .. } => format!("{} left the cluster.", subject("controller")),
        Kind::Broker { change, .. } => broker(&subject("broker"), if count == 1 { "was" } else { "were" }, *change),
        Kind::Partition { .. } => partition::summary(events),
        Kind::TopicCreated(topic) if count == 1 => format!("Topic {} was created{}.", name(first), created(topic)),
        Kind::TopicCreated(_) => format!("Topics were created: {}.", topics()),
        Kind::PartitionsAdded(topic) if count == 1 => {
            format!("Topic {} got {}.", name(first), counted(topic.partitions, "more partition"))
        }
        Kind::PartitionsAdded(_) => format!("Partitions were added to {}.", topics()),
        Kind::TopicDeleted(topic) if count == 1 => {
            let size = (topic.partitions > 0).then(|| format!(", with {}", counted(topic.partitions, "partition")));
            format!("Topic {} was deleted{}. Its id was {}.", name(first), size.unwrap_or_default(), topic.id)
        }
        Kind::TopicDeleted(_) => format!("Topics were deleted: {}.", topics()),
        Kind::Setting(_) | Kind::Acl { .. } | Kind::Credential { .. } | Kind::DelegationToken { .. } => {
            let rest = (count > 2).then(|| format!(" And {} of this kind.", counted(count - 2, "more change")));
            let shown = events.iter().take(2).filter_map(|event| administration(&event.kind));
            Vec::from_iter(shown).join(" ") + &rest.unwrap_or_default()
        }
        Kind::Migration { state } => match state {
            1 => "The migration from ZooKeeper began to write to both.".to_owned(),
            2 => "The controllers began to wait for the migration from ZooKeeper.".to_owned(),
            3 => "The migration from ZooKeeper was finalized.".to_owned(),
            other => format!("The migration from ZooKeeper reached state {other}."),
        },
        Kind::MetadataTransactionAborted { records } => {
            format!("A metadata transaction of {} was aborted.", counted(records, "record"))
        }
        Kind::MetadataDiverged => metadata_diverged(first),
        Kind::MetadataReplaced { node, others } => format!(
            "The metadata log of {} was truncated, and continues with the separate history of {}.",
            named("node", *node),
            named("node", others.iter().copied())
        ),
        Kind::Formatted { format, .. } => formatted(&subject("node"), count == 1, *format),
        Kind::Stopped { stop, has_metadata_time, .. } => stopped(&subject("node"), *stop, *has_metadata_time),
        Kind::LastWrite { node, file_time, is_narrowed } => {
            let among = if *is_narrowed { " to the selected topics" } else { "" };
            let changed = file_time.map(|time| format!(" That file last changed at {}.", words::time(time)));
            let (node, changed) = (named("node", *node), changed.unwrap_or_default());
            format!("The last write{among} on {node} was to {}.{changed}", name(first))
        }
        Kind::ChangedAfterStop { .. } => changed_after_stop(events),
        Kind::Loss(loss) if count == 1 => one_loss(first, loss),
        Kind::Loss(_) => losses(events, &subject("node")),
        Kind::Diverged(divergence) if count == 1 => diverged(first, divergence),
        Kind::Diverged(_) => format!(
            "{} diverged, with {} that the winning history lacks, in {}.",
            subject("node"),
            counted(records(events), "offset"),
            partitions(events.iter().copied())
        ),
        Kind::Unserved { is_stray, is_deleted, .. } => {
            let what = if *is_stray { "renamed to -stray" } else { "marked for deletion" };
            let why = if *is_stray && !is_deleted { " No deletion is on record." } else { "" };
            let (which, nodes) = (partitions(events.iter().copied()), subject("node").to_lowercase());
            let records = counted(records(events), "record");
            format!("No longer served, and {what} on {nodes}: {which}, with {records} still on disk.{why}")
        }
        Kind::AheadOfMetadata(ahead) => ahead_of_metadata(events, ahead),
        Kind::OpenTransaction(open) if count == 1 => open_transaction(first, open),
        Kind::OpenTransaction(_) => {
            let hanging = events.iter().filter(|event| event.kind.is_notable()).count();
            let which = partitions(events.iter().copied());
            format!("{} were left open, {hanging} of them hanging, in {which}.", counted(count, "transaction"))
        }
        Kind::LastCommit(commit) if count == 1 => last_commit(first, commit),
        Kind::LastCommit(_) => {
            let groups = events.iter().filter_map(|event| match &event.kind {
                Kind::LastCommit(commit) => Some(commit.group.clone()),
                _ => None,
            });
            format!("The last commits of {}.", listed("group", groups))
        }
    }
}

/// The records or offsets that the events are about. Of a partition's replicas, only the largest counts.
fn records(events: &[&Event]) -> u64 {
    let mut largest = HashMap::new();
    for event in events {
        let count = match &event.kind {
            Kind::Unserved { records, .. } => *records,
            Kind::Diverged(divergence) => (divergence.offsets.end - divergence.offsets.start) as u64,
            _ => 0,
        };
        largest.entry((&event.topic, event.partition)).and_modify(|most| *most = count.max(*most)).or_insert(count);
    }
    largest.into_values().fold(0, u64::saturating_add)
}

fn quorum_election(QuorumElection { leader, epoch, voters, granting_voters }: &QuorumElection) -> String {
    let votes = (voters.len() > 1).then(|| format!(", by {} of voters {}", ids(granting_voters), ids(voters)));
    format!("Node {leader} was elected leader of the quorum in epoch {epoch}{}.", votes.unwrap_or_default())
}

fn broker(subject: &str, was: &str, change: BrokerChange) -> String {
    match change {
        BrokerChange::Registered { shutdown, lost_log_dirs } => {
            let after = match shutdown {
                None => "",
                Some(Shutdown::Unknown) => " again",
                Some(Shutdown::Clean) => " again, after a clean shutdown",
                Some(Shutdown::Unclean) => " again, after an UNCLEAN shutdown",
                Some(Shutdown::Uncontrolled) => " again, after stopping without a controlled shutdown",
            };
            let without = format!(", without {} from before", counted(lost_log_dirs, "log directory"));
            format!("{subject} registered{after}{}.", if lost_log_dirs > 0 { &without } else { "" })
        }
        BrokerChange::Unfenced => format!("{subject} {was} unfenced."),
        BrokerChange::Fenced { was_leader: true } => format!("{subject} {was} fenced without a controlled shutdown."),
        BrokerChange::Fenced { was_leader: false } => format!("{subject} {was} fenced."),
        BrokerChange::ShutdownBegan => format!("{subject} began a controlled shutdown."),
        BrokerChange::ShutdownEnded => format!("{subject} completed a controlled shutdown, and {was} fenced."),
        BrokerChange::LogDirsFailed => format!("{subject} reported a failed log directory."),
        BrokerChange::Unregistered => format!("{subject} {was} unregistered."),
    }
}

fn created(Topic { partitions, replication_factor, configs, .. }: &Topic) -> String {
    let configs = String::from_iter(configs.iter().map(|(key, value)| format!(", {key}={value}")));
    format!(", with {}, replication factor {replication_factor}{configs}", counted(partitions, "partition"))
}

/// A change of a config, a quota, a feature or someone's access.
fn administration(kind: &Kind) -> Option<String> {
    let done = |is_set: bool| if is_set { "set" } else { "removed" };
    Some(match kind {
        Kind::Setting(setting) => {
            let Setting { owner, key, old, new } = setting.as_ref();
            let what = match owner {
                Owner::Config { resource_type, name } => {
                    let kind = config_resource(*resource_type).to_lowercase().replace('_', " ");
                    let whose = if name.is_empty() { format!("every {kind}") } else { format!("{kind} {name}") };
                    format!("Config {key} of {whose}")
                }
                Owner::Quota(entity) => format!("Quota {key} of {}", quota_entity(entity)),
                Owner::Feature => format!("Feature {key}"),
            };
            match (old, new) {
                (Some(old), Some(new)) => format!("{what} changed from {old} to {new}."),
                (None, Some(new)) => format!("{what} was set to {new}."),
                (Some(old), None) => format!("{what} was removed. It was {old}."),
                (None, None) => format!("{what} was removed."),
            }
        }
        Kind::Acl { acl: Some(acl), is_added } => {
            let [kind, name, pattern, principal, host, operation, permission] = acl_fields(acl);
            let done = if *is_added { "added" } else { "removed" };
            format!("An ACL was {done}: {permission} {principal} from {host} to {operation} {pattern} {kind} {name}.")
        }
        Kind::Acl { acl: None, .. } => "An ACL was removed.".to_owned(),
        Kind::Credential { user, mechanism: code, is_set } => {
            format!("The {} credential of {user} was {}.", mechanism(*code), done(*is_set))
        }
        Kind::DelegationToken { owner, is_set } => {
            let owner = owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
            format!("A delegation token{owner} was {}.", if *is_set { "created or renewed" } else { "removed" })
        }
        _ => return None,
    })
}

fn metadata_diverged(event: &Event) -> String {
    let Some(branch) = &event.branch else { return String::new() };
    let [own, others] = [&branch.nodes, &branch.others].map(|ids| named("node", ids.iter().copied()));
    match branch.is_separate_history {
        true => format!("A separate metadata history begins on {own}. It does not continue that of {others}."),
        false => {
            format!("From here on, the metadata log of {own} has records that a later leader replaced on {others}.")
        }
    }
}

fn formatted(subject: &str, is_one: bool, Format { is_anew, is_log_empty, has_lost_vote }: Format) -> String {
    let was = if is_one { "was" } else { "were" };
    let mut text = match is_anew {
        true => format!("{subject} {was} formatted ANEW, having run before."),
        false => format!("{subject} {was} formatted."),
    };
    if is_anew && is_log_empty {
        text += " The metadata log there is empty.";
    }
    if has_lost_vote {
        text += " A new directory id has no vote in the quorum.";
    }
    text
}

fn stopped(subject: &str, stop: Stop, has_metadata_time: bool) -> String {
    let when = if has_metadata_time { "after this last metadata record" } else { "at about this time" };
    match stop {
        Stop::Running => format!("{subject} had come this far, and kept running."),
        Stop::Clean => format!("{subject} shut down cleanly {when}."),
        Stop::Closed => format!("{subject} stopped {when}, and the logs were closed cleanly."),
        Stop::Unclean => format!("{subject} stopped UNCLEANLY {when}: there is no clean shutdown file."),
        Stop::AfterControlledShutdown => {
            format!("{subject} stopped {when}. Despite a controlled shutdown, there is no clean shutdown file.")
        }
        Stop::Unknown => format!("The metadata log of {} ends here.", subject.to_lowercase()),
    }
}

fn changed_after_stop(events: &[&Event]) -> String {
    let count = |wanted: ChangedFile| {
        events.iter().filter(|it| matches!(it.kind, Kind::ChangedAfterStop { file, .. } if file == wanted)).count()
    };
    let kinds = [
        (ChangedFile::Segment, "segment"),
        (ChangedFile::Index, "offset index"),
        (ChangedFile::PartitionMetadata, "partition.metadata file"),
        (ChangedFile::Checkpoint, "checkpoint"),
    ];
    let counts = kinds.map(|(file, noun)| (count(file), noun));
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
    let nodes = named("node", events.iter().flat_map(|event| event.nodes()));
    let which = Some(partitions(events.iter().copied())).filter(|which| !which.is_empty());
    format!(
        "Files changed on {nodes} after the stop, as by a repair or by hand: {}{}.",
        Vec::from_iter(counts).join(", "),
        which.map(|which| format!(", in {which}")).unwrap_or_default()
    )
}

fn one_loss(event: &Event, loss: &Loss) -> String {
    let (node, count) = (capitalized(named("node", loss.node)), loss.offset_count());
    let what = match loss.cause {
        _ if count > 0 => format!("{} of {}", words::offsets(&loss.offsets), name(event)),
        LossCause::Tail { .. } => format!("whatever {} had from offset {} on", name(event), loss.offsets.start),
        _ => format!("records of {}", name(event)),
    };
    let mut text = match loss.cause {
        LossCause::Damaged => format!("{node} lost {what} to damage."),
        LossCause::Unread => format!("{node} has bytes that could not be read, with {what}."),
        LossCause::Missing => format!("{node} lacks {what}."),
        LossCause::Salvaged => format!("{node} lacks {what}, which a repair removed."),
        LossCause::Tail { is_torn: true, .. } => format!("{node} lost {what}: the log ends in a torn batch."),
        LossCause::Tail { is_proven: true, .. } => format!("{node} lost {what}, at the end of the log."),
        LossCause::Tail { .. } => format!("{node} may have lost {what}, at the end of the log."),
        LossCause::Directory => format!("{node} lost {what}, with all of the partition's segments."),
    };
    text += &match (loss.committed, loss.may_be_committed) {
        (0, false) => String::new(),
        (0, true) => " They may have been committed.".to_owned(),
        (committed, _) if committed == count => " They were committed.".to_owned(),
        (committed, false) => format!(" Committed: {}.", words::grouped(committed)),
        (committed, true) => format!(" Committed: at least {}.", words::grouped(committed)),
    };
    text += &match &loss.elsewhere {
        None => String::new(),
        Some(it) if it.offset_count == 0 => " NO given node has them.".to_owned(),
        Some(it) => {
            let place = match it.complete_nodes.is_empty() {
                true => format!("in parts on {}", named("node", it.nodes.clone())),
                false => format!("on {}", named("node", it.complete_nodes.clone())),
            };
            match it.offset_count == count {
                true => format!(" They survive {place}."),
                false => format!(" Only {} survive, {place}.", words::grouped(it.offset_count)),
            }
        }
    };
    let Some(span) = event.span else { return text };
    text + &match loss.bound {
        Bound::Exact if span.start == span.end => String::new(),
        Bound::Exact => format!(" Written from then until {}.", end_of(span)),
        Bound::Between => format!(" Written between then and {}.", end_of(span)),
        Bound::After => " Written after this time.".to_owned(),
        Bound::Before => " Written before this time.".to_owned(),
        Bound::Unknown => " When they were written is not known.".to_owned(),
    }
}

/// An offset that several replicas have lost counts once.
fn losses(events: &[&Event], node: &str) -> String {
    let each = || {
        events.iter().filter_map(|event| match &event.kind {
            Kind::Loss(loss) => Some(((&event.topic, event.partition), loss.as_ref())),
            _ => None,
        })
    };
    let distinct = |count: fn(&Loss) -> u64| {
        let mut ranges = HashMap::<_, Vec<_>>::new();
        for (name, loss) in each() {
            ranges.entry(name).or_default().push(loss.offsets.start..loss.offsets.start + count(loss) as i64);
        }
        ranges.into_values().map(|ranges| OffsetSet::from_iter(ranges).offset_count()).fold(0, u64::saturating_add)
    };
    let survives = |(_, loss): (_, &Loss)| Some(loss.elsewhere.as_ref()?.offset_count == loss.offset_count());
    let elsewhere = match each().filter_map(survives).min() {
        None => "",
        Some(true) => " Each survives on another replica.",
        Some(false) => " Some are on NO given node.",
    };
    format!(
        "{node} lost at least {} of {}, in {}. Committed: {}.{elsewhere} The time is when the first was written.",
        counted(distinct(Loss::offset_count), "offset"),
        partitions(events.iter().copied()),
        counted(events.len(), "place"),
        words::grouped(distinct(|loss| loss.committed)),
    )
}

fn diverged(event: &Event, Divergence { node, offsets, epoch, committed, others }: &Divergence) -> String {
    let epoch = epoch.map(|epoch| format!(" of epoch {epoch}")).unwrap_or_default();
    let others = match others.len() {
        0 => "which the winning history lacks".to_owned(),
        _ => format!("where other records are on {}", named("node", others.iter().copied())),
    };
    let until = event.span.filter(|span| span.start < span.end);
    format!(
        "{} diverged in {}: it has {}{epoch}, {others}. Committed: {}.{}",
        capitalized(named("node", *node)),
        name(event),
        words::offsets(offsets),
        if *committed == 0 { "none".to_owned() } else { words::grouped(committed) },
        until.map(|span| format!(" Written from then until {}.", end_of(span))).unwrap_or_default()
    )
}

fn ahead_of_metadata(events: &[&Event], first: &AheadOfMetadata) -> String {
    let which = partitions(events.iter().copied());
    let nodes = named("node", events.iter().flat_map(|event| event.nodes()));
    let mut text = match first.created {
        Some(_) => format!(
            "Records were written to {which} BEFORE the metadata created their topics. So the logs on {nodes} come from \
             an earlier cluster, or from metadata that was lost."
        ),
        None => format!("The logs of {which} on {nodes} are ahead of the metadata, so part of that was lost."),
    };
    let epochs = events.iter().find_map(|event| match &event.kind {
        Kind::AheadOfMetadata(ahead) => Some((name(event), ahead.epochs?)),
        _ => None,
    });
    if let Some((name, (in_batch, in_metadata))) = epochs {
        text += &format!(" {name} has leader epoch {in_batch}, and the metadata {in_metadata}.");
    }
    text + &first.producer_id.map(|id| format!(" Producer id {id} is not allocated yet.")).unwrap_or_default()
}

fn open_transaction(event: &Event, open: &OpenTransaction) -> String {
    let id = open.transactional_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let outlook = match &open.verdict {
        Verdict::Known => "Its coordinator will end it.".to_owned(),
        Verdict::Hanging(why) => format!("It is HANGING: {why}."),
        Verdict::CannotTell(why) => format!("It may be hanging: {why}."),
    };
    format!(
        "Producer {}{id} began a transaction in {} that is still open, and holds back {}. {outlook}",
        open.producer_id,
        name(event),
        counted(open.unreadable_offsets, "record")
    )
}

fn last_commit(event: &Event, LastCommit { group, offset, partitions, .. }: &LastCommit) -> String {
    let others = (*partitions > 1).then(|| format!(" It has offsets in {}.", counted(partitions, "partition")));
    format!("The last commit of group {group}: offset {offset} of {}.{}", name(event), others.unwrap_or_default())
}
