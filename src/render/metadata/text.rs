use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use super::view::{View, mechanism, quota_entity};
use crate::format::uuid::Uuid;
use crate::render::caveats;
use crate::render::text::{cell, inert, table};
use crate::state::image::{Broker, Endpoint, Partition};
use crate::sys::path::Shown;
use crate::words::{self, counted};

pub fn text(out: &mut dyn Write, view: &View) -> io::Result<()> {
    opening(view).iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?;
    caveats::text(out, view.replay.caveats.iter())?;
    if view.topics.is_none() {
        nodes(out, view)?;
    }
    topics(out, view)?;
    let configs = view.configs().flat_map(|(kind, name, values)| {
        let name = if name.is_empty() { "(default)" } else { name };
        values.into_iter().map(move |(key, value)| vec![kind.clone(), name.to_owned(), format!("{key}={value}")])
    });
    section(out, &["CONFIG OF", "NAME", "SETTING"], configs)?;
    if view.topics.is_none() { access(out, view) } else { Ok(()) }
}

fn opening(view: &View) -> Vec<String> {
    let (log, replay) = (view.log, view.replay);
    let chosen =
        if log.candidates > 1 { format!(", the most recent of {} logs", log.candidates) } else { String::new() };
    let quorum = match &view.quorum_state {
        Ok(state) => {
            let node = |id: Option<i32>| id.map_or("nobody".to_owned(), |id| id.to_string());
            format!(
                "epoch {}, leader {}, voted for {}",
                state.leader_epoch,
                node(state.leader_id),
                node(state.voted_id)
            )
        }
        Err(why) => format!("unknown: {why}"),
    };
    let snapshots = log.partition_dir.metadata_snapshots.iter();
    let snapshots: Vec<_> = snapshots
        .map(|id| format!("{} (epoch {}, {})", cell(View::known(id.end_offset)), id.epoch, view.snapshot_state(*id)))
        .collect();
    let range = match (view.log_start_offset(), view.log_end_offset) {
        (Some(start), Some(end)) if start < end => words::offsets(&(start..end)),
        (Some(start), Some(_)) => format!("empty, at offset {start}"),
        (Some(start), None) => format!("from offset {start}"),
        (None, _) => "no segment".to_owned(),
    };
    let time = replay.timestamp.map(|time| format!(", as of {}", words::time(time))).unwrap_or_default();
    let (extent, after) = match View::known(replay.end_offset) {
        Some(end) => (format!("below offset {end}"), format!("from offset {end} on")),
        None => ("in this snapshot, whose offset only its original name gave".to_owned(), "after it".to_owned()),
    };
    let mut lines = vec![
        format!(
            "{}: node {} of cluster {}{chosen}",
            log.partition_dir.path.shown(),
            cell(log.replica.node_id),
            cell(view.cluster_id)
        ),
        format!("Quorum:    {quorum}"),
        format!("Snapshots: {}", if snapshots.is_empty() { "none".to_owned() } else { snapshots.join(", ") }),
        format!("Log:       {range}"),
        format!("Shown:     the state {extent}{time}"),
    ];
    if view.committed_offset() < replay.end_offset {
        let tail = words::offsets(&(view.committed_offset()..replay.end_offset));
        lines.push(format!("The tail, {tail}, may be uncommitted, and another node's log may reach further."));
    }
    if let Some(offset) = replay.open_transaction {
        lines.push(format!("The transaction that begins at offset {offset} has not ended, so it is not applied."));
    }
    if !replay.is_complete {
        lines.push(format!("PARTIAL ANSWER: whatever changed {after} is missing."));
    }
    lines.extend(replay.contradiction.iter().map(|contradiction| format!("error: {contradiction}.")));
    lines
}

fn nodes(out: &mut dyn Write, view: &View) -> io::Result<()> {
    let image = view.image();
    let brokers = image.brokers.iter().map(|(id, broker)| {
        let (rack, state) = (cell(broker.rack.as_ref()), broker_state(broker).to_owned());
        vec![id.to_string(), broker.epoch.to_string(), state, rack, endpoints(&broker.endpoints), log_dirs(broker)]
    });
    section(out, &[">BROKER", ">EPOCH", "STATE", "RACK", "LISTENERS", "LOG DIRECTORIES"], brokers)?;
    let ids: BTreeSet<_> = image.controllers.keys().chain(view.voters().unwrap_or_default()).collect();
    let controllers = ids.into_iter().map(|id| {
        let role = view.voters().map(|voters| if voters.contains(id) { "voter" } else { "observer" });
        let voter = image.voter_details.get(id);
        let listeners = image.controllers.get(id).map(|own| &own.endpoints).or(voter.map(|voter| &voter.endpoints));
        let listeners = cell(listeners.map(|listeners| endpoints(listeners)));
        vec![id.to_string(), cell(role), listeners, cell(voter.map(|voter| voter.directory_id))]
    });
    section(out, &[">CONTROLLER", "ROLE", "LISTENERS", "DIRECTORY"], controllers)?;
    section(
        out,
        &["FEATURE", ">LEVEL"],
        image.features.iter().map(|(name, level)| vec![name.clone(), level.to_string()]),
    )
}

fn topics(out: &mut dyn Write, view: &View) -> io::Result<()> {
    if view.topics().next().is_none() {
        return writeln!(out, "\nNo topic{}.", if view.topics.is_some() { " matches" } else { "s" });
    }
    for (id, topic) in view.topics() {
        writeln!(out, "\nTopic {}, id {id}, {}", inert(&topic.name), counted(topic.partitions.len(), "partition"))?;
        let rows = topic.partitions.iter().map(|(index, state)| {
            vec![
                index.to_string(),
                if state.leader < 0 { "none".to_owned() } else { state.leader.to_string() },
                state.leader_epoch.to_string(),
                list(&state.replicas),
                list(&state.isr),
                list(&state.eligible_leaders),
                list(state.directories.iter().map(directory)),
                remarks(state),
            ]
        });
        table(out, &[">PARTITION", ">LEADER", ">EPOCH", "REPLICAS", "ISR", "ELIGIBLE", "DIRECTORIES", ""], rows)?;
    }
    Ok(())
}

fn access(out: &mut dyn Write, view: &View) -> io::Result<()> {
    let image = view.image();
    let headings = ["ACL ON", "NAME", "PATTERN", "PRINCIPAL", "HOST", "OPERATION", "PERMISSION"];
    section(out, &headings, view.acls().into_iter().map(Vec::from))?;
    let quotas = image.quotas.iter().flat_map(|(entity, values)| {
        let entity = quota_entity(entity);
        values.iter().map(move |(key, value)| vec![entity.clone(), format!("{key}={value}")])
    });
    section(out, &["QUOTA OF", "LIMIT"], quotas)?;
    let users = image.scram_credentials.iter();
    let users = users.map(|((name, kind), rounds)| vec![name.clone(), mechanism(*kind), rounds.to_string()]);
    section(out, &["SCRAM USER", "MECHANISM", ">ITERATIONS"], users)?;
    let tokens = image.delegation_tokens.iter();
    let tokens = tokens.map(|(id, token)| {
        vec![view.secrets.redact(id).to_owned(), token.owner.clone(), words::time(token.expires_ms)]
    });
    section(out, &["DELEGATION TOKEN", "OWNER", "EXPIRES"], tokens)
}

/// A table after a blank line, unless it is empty.
fn section(out: &mut dyn Write, headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    writeln!(out)?;
    table(out, headings, rows)
}

fn broker_state(broker: &Broker) -> &'static str {
    match (broker.is_fenced, broker.is_shutting_down) {
        (true, _) => "fenced",
        (false, true) => "shutting down",
        (false, false) => "active",
    }
}

fn log_dirs(broker: &Broker) -> String {
    let mark = |id: &Uuid| if broker.cordoned_log_dirs.contains(id) { " (cordoned)" } else { "" };
    list(broker.log_dirs.iter().map(|id| format!("{id}{}", mark(id))))
}

fn endpoints(endpoints: &[Endpoint]) -> String {
    list(endpoints.iter().map(|endpoint| format!("{}://{}:{}", endpoint.listener, endpoint.host, endpoint.port)))
}

fn directory(id: &Uuid) -> String {
    match u128::from_be_bytes(id.0) {
        0 => "migrating".to_owned(),
        1 => "unassigned".to_owned(),
        2 => "lost".to_owned(),
        _ => id.to_string(),
    }
}

fn remarks(state: &Partition) -> String {
    let lists = [
        ("adding", &state.adding_replicas),
        ("removing", &state.removing_replicas),
        ("last known eligible", &state.last_known_eligible_leaders),
    ];
    let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(what, ids)| format!("{what} {}", list(ids)));
    lists.chain(state.is_leader_recovering.then(|| "recovering".to_owned())).collect::<Vec<_>>().join("; ")
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let joined = items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",");
    if joined.is_empty() { "-".to_owned() } else { joined }
}
