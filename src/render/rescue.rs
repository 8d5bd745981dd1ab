//! What a rescue keeps and loses, as text.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::report::Look;
use super::text::inert;
use crate::finding::Severity;
use crate::format::Offset;
use crate::plan::rescue::account::{Account, UsedSource};
use crate::plan::rescue::undelete::account::UndeletedTopic;
use crate::words::{self, counted};

/// Of the losses, and of the commands.
const MOST_LISTED: usize = 20;

/// What comes before the steps. The losses are first, since they change who gets in.
pub fn summary(out: &mut dyn Write, account: &Account, look: Look) -> io::Result<()> {
    let losses = account.not_recovered.iter().map(|loss| loss.message.clone());
    section(out, look, ("Not recovered", Severity::Warning), losses.collect())?;
    section(out, look, ("Why", Severity::Note), account.reasons.clone())?;
    let Account { kept, voters, .. } = account;
    let mut counts = vec![
        counted(kept.topics, "topic"),
        counted(kept.configs, "config"),
        counted(kept.acls, "ACL"),
        counted(kept.scram_credentials, "SCRAM credential"),
        counted(kept.quotas, "quota"),
        counted(kept.delegation_tokens, "delegation token"),
    ];
    counts.extend(
        (kept.unknown_records > 0).then(|| format!("{} of unknown types", counted(kept.unknown_records, "record"))),
    );
    let quorum = format!(
        "Cluster {}, with a {} quorum of {}.",
        account.cluster_id,
        if account.is_dynamic_quorum { "dynamic" } else { "static" },
        Vec::from_iter(voters.iter().map(i32::to_string)).join(", ")
    );
    let derived = account.derived_topics.len();
    let lines = (account.sources.iter().map(describe))
        .chain([format!("Kept: {}.", counts.join(", "))])
        .chain(account.undeleted_topics.iter().map(undeleted))
        .chain(
            (derived > 0).then(|| format!("Completed from the partition directories: {}.", counted(derived, "topic"))),
        );
    section(out, look, ("New metadata", Severity::Note), [quorum].into_iter().chain(lines).collect())
}

/// What comes after them.
pub fn next_steps(out: &mut dyn Write, account: &Account, look: Look) -> io::Result<()> {
    let copies = account.files_to_copy.iter().map(|path| {
        format!("Before --apply here, copy {path} to their machines, and give it there with --metadata. It may hold secrets.")
    });
    let elsewhere = (!account.other_nodes.is_empty()).then(|| {
        format!(
            "Start no node until node {} is rescued too, with the same digests and options. Each plan must name {}.",
            Vec::from_iter(account.other_nodes.iter().map(i32::to_string)).join(" and node "),
            account.snapshot
        )
    });
    section(out, look, ("Other machines", Severity::Warning), elsewhere.into_iter().chain(copies).collect())?;
    section(
        out,
        look,
        ("Once the cluster is up, fill in and run what applies", Severity::Note),
        account.commands.clone(),
    )
}

fn undeleted(topic: &UndeletedTopic) -> String {
    let UndeletedTopic { name, former_name, group_offsets, .. } = topic;
    let groups: BTreeSet<_> = group_offsets.iter().map(|offset| &offset.group).collect();
    format!(
        "Undeleted: {former_name}{}{}, with {}, {} and the offsets of {}.",
        if name == former_name { String::new() } else { format!(" as {name}") },
        topic.deleted_at.map_or(String::new(), |time| format!(", which was deleted at {}", words::time(time))),
        counted(topic.partitions, "partition"),
        counted(topic.configs, "config"),
        counted(groups.len(), "group")
    )
}

fn describe(source: &UsedSource) -> String {
    let place = format!("{}{}", source.path, source.node_id.map_or(String::new(), |id| format!(" of node {id}")));
    match source.end_offset {
        Offset::ZERO => format!("From {place}, as it was formatted."),
        end => format!("From {place}, up to offset {} at {}.", end - 1, words::time(source.last_timestamp)),
    }
}

fn section(
    out: &mut dyn Write,
    look: Look,
    (heading, severity): (&str, Severity),
    lines: Vec<String>,
) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let (style, shown) = (look.style(severity), if look.all { lines.len() } else { lines.len().min(MOST_LISTED) });
    writeln!(out, "\n{style}{heading}{style:#}")?;
    lines[..shown].iter().try_for_each(|line| writeln!(out, "  {}", inert(line)))?;
    match lines.len() - shown {
        0 => Ok(()),
        more => writeln!(out, "  And {} more. --all lists them.", words::grouped(more)),
    }
}
