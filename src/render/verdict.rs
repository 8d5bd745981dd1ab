//! The first line of a report: what to do, and why.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::cluster;
use crate::check::report::{ClusterMember, ClusterReport, DigestForecast, NodeForecast, Report, Row, Undecided};
use crate::facts::release::{Run, Source};
use crate::finding::{Code, Consequence, Effect, Finding, Harm, Remedy, Severity};
use crate::forecast::cluster::quorum::QuorumOutcome;
use crate::forecast::{Outcome, Reason};
use crate::format::names::METADATA_TOPIC;
use crate::format::release::{Mode, Release};
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

/// The part of a report that one verdict is about.
struct Scope<'a> {
    report: &'a Report,
    findings: Vec<&'a Finding>,
    partitions: Vec<&'a Row>,
    nodes: Vec<&'a NodeForecast>,
    clusters: Vec<&'a ClusterReport>,
    is_everything: bool,
}

pub fn of(report: &Report) -> String {
    Scope::of(report, |_| true, true).verdict()
}

/// For a cluster among other nodes or clusters.
pub fn of_cluster(report: &Report, cluster: &ClusterReport) -> String {
    Scope::of(report, |path| cluster.contains(path), false).verdict()
}

/// The cluster's findings about the node's replicas count as the node's.
pub fn of_member(report: &Report, member: &ClusterMember) -> String {
    let Some(digest) = &member.digest else {
        let dirs = report.node_at(&member.path).map_or(&[][..], |node| &node.dirs);
        let scope = Scope::of(report, |path| dirs.iter().any(|dir| path.starts_with(dir)), false);
        return Scope { clusters: Vec::new(), ..scope }.verdict();
    };
    let exits = report.findings_at(&member.path).filter_map(Finding::effect).any(Effect::is_fatal);
    match &digest.verdict {
        _ if exits => "THIS BROKER WILL NOT START: no quorum can form.".to_owned(),
        _ if let Some(harms) = harms_in_cluster(report, member) => {
            format!("DO NOT START THIS BROKER: it would {harms}.")
        }
        Some(verdict) => verdict.clone(),
        None => "UNKNOWN: The digest does not tell what this node will do.".to_owned(),
    }
}

/// The lines below the verdict: for each cluster its quorum, and then each of its nodes.
pub fn by_node(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for it in &report.clusters {
        let is_all = report.clusters.len() == 1 && report.nodes.iter().all(|node| it.contains(&node.dirs[0]));
        if !is_all {
            lines.push(format!("The cluster on {}: {}", it.first_path().shown(), of_cluster(report, it)));
        }
        lines.extend(it.forecast.quorum.as_ref().map(|quorum| format!("  {}.", cluster::quorum(quorum))));
        lines.extend(it.members.iter().map(|member| format!("  Node {}: {}", id(member), of_member(report, member))));
    }
    lines
}

impl<'a> Scope<'a> {
    fn of(report: &'a Report, contains: impl Fn(&Path) -> bool, is_everything: bool) -> Self {
        let nodes: Vec<_> = report.nodes.iter().filter(|node| contains(&node.dirs[0])).collect();
        let is_its_own = |finding: &&Finding| contains(&finding.path) || nodes.iter().any(|node| node.owns(finding));
        Self {
            report,
            findings: report.findings().iter().filter(is_its_own).collect(),
            partitions: report.partitions.iter().filter(|row| contains(&row.path)).collect(),
            clusters: report
                .clusters
                .iter()
                .filter(|it| it.members.iter().any(|member| contains(&member.path)))
                .collect(),
            nodes,
            is_everything,
        }
    }

    fn with_severity(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().copied().filter(move |finding| finding.severity == severity)
    }

    fn digests(&self) -> impl Iterator<Item = (&ClusterMember, &DigestForecast)> {
        self.clusters.iter().flat_map(|it| &it.members).filter_map(|member| Some((member, member.digest.as_ref()?)))
    }

    fn verdict(&self) -> String {
        let report = self.report;
        let extent =
            format!("{}{}.", self.extent(), if self.is_everything { left_aside(report) } else { String::new() });
        if let Some(it) = self.clusters.iter().find(|it| report.is_cluster_in_danger(it)) {
            return format!("{} {extent}", self.danger_to_cluster(it));
        }
        if let Some(node) = self.nodes.iter().find(|node| report.is_in_danger(node)) {
            let broker = match self.nodes.len() {
                1 => "THIS BROKER".to_owned(),
                _ => format!("THE BROKER ON {}", node.dirs[0].shown()),
            };
            return match node.forecast.outcome {
                Outcome::Fails => format!("{broker} WILL NOT START: it would {}. {extent}", danger(report, node)),
                _ => format!("DO NOT START {broker}: it would {}. {extent}", danger(report, node)),
            };
        }
        if let Some(verdict) = self.of_damaged_archive() {
            return verdict;
        }
        format!("{}: {extent}{}", self.state(), self.next_start())
    }

    /// The broker is blamed only for the other errors.
    fn of_damaged_archive(&self) -> Option<String> {
        let (of_archive, others): (Vec<_>, Vec<_>) =
            self.with_severity(Severity::Error).partition(|finding| finding.code == Code::ArchiveDamaged);
        let cause =
            of_archive.first().map(|_| "The archive is damaged or incomplete, which is no fault of the broker")?;
        let partitions = counted(self.partitions.len(), "partition");
        let (state, rest) = match others.len() {
            0 => ("UNKNOWN", format!("No other error in what it has of {partitions}")),
            count => (
                "DAMAGED",
                format!("Besides, there {} {}", if count == 1 { "is" } else { "are" }, counted(count, "error")),
            ),
        };
        Some(format!("{state}: {cause}. {rest}. The next start is not forecast."))
    }

    fn is_unread(&self) -> bool {
        let mut errors = self.with_severity(Severity::Error).peekable();
        errors.peek().is_some() && errors.all(|finding| finding.code == Code::FileUnreadable)
    }

    fn extent(&self) -> String {
        let [errors, warnings] = [Severity::Error, Severity::Warning].map(|it| self.with_severity(it).count());
        let damaged: HashSet<_> =
            self.with_severity(Severity::Error).filter_map(|finding| finding.partition_dir.as_deref()).collect();
        let count = self.partitions.len() + self.digests().map(|(member, _)| member.replicas).sum::<usize>();
        // A cluster has several directories for one partition.
        let partitions =
            counted(count.max(damaged.len()), if self.clusters.is_empty() { "partition" } else { "replica" });
        match damaged.len() {
            0 if errors + warnings == 0 => format!("No fault in {partitions}"),
            0 if errors == 0 => format!("{} in {partitions}", counted(warnings, "warning")),
            0 => counted(errors, "error"),
            unread if self.is_unread() => format!("{} of {partitions} could not be read in full", grouped(unread)),
            renamed @ 2.. if self.with_severity(Severity::Error).all(|it| it.code == Code::PartitionRenamed) => {
                format!("{} of {partitions} were renamed, so that no client can read them", grouped(renamed))
            }
            1 if count == 1 => "The partition is damaged".to_owned(),
            1 => format!("1 of {partitions} is damaged"),
            damaged => format!("{} of {partitions} are damaged", grouped(damaged)),
        }
    }

    /// Where nothing is in danger.
    fn state(&self) -> &'static str {
        let forecasts = || self.nodes.iter().map(|node| &node.forecast);
        match self.with_severity(Severity::Error).count() {
            1.. if self.is_unread() => "UNREADABLE",
            1.. if self.with_severity(Severity::Error).all(|finding| finding.is_about_host) => "UNKNOWN",
            1.. => "DAMAGED",
            // Only files were checked, and no broker.
            0 if self.clusters.is_empty() && forecasts().all(|forecast| forecast.run.mode.is_none()) => "VALID",
            0 if self.why_unknown().is_some() => "UNKNOWN",
            0 if forecasts().any(|it| it.is_harmful()) || self.digests().any(|(_, it)| it.is_harmful) => "IGNORED",
            0 => "OK",
        }
    }

    /// To follow "The next start".
    fn why_unknown(&self) -> Option<String> {
        let is_alone = self.nodes.len() == 1 && self.clusters.is_empty();
        let of_node = self.nodes.iter().find_map(|node| {
            let whose = if is_alone { String::new() } else { format!(" on {}", node.dirs[0].shown()) };
            Some(format!("{whose} is not forecast: {}", reason(node.forecast.reason.as_ref()?)))
        });
        let of_digest = || {
            let (member, _) = self.digests().find(|(_, digest)| digest.starts.is_none())?;
            Some(format!(" of node {} is not forecast by its digest", id(member)))
        };
        let of_cluster = || {
            let cause = match self.clusters.iter().find_map(|it| it.undecided)? {
                Undecided::Elections => "replicas differ, and no metadata tells which of them can be elected",
                Undecided::LogDirs => "a broker may have lost a log directory, and no metadata tells what it had",
                Undecided::CompactedGaps => "the digests do not show whether a compacted log has lost a segment",
            };
            Some(format!(" is not forecast: {cause}"))
        };
        of_node.or_else(of_digest).or_else(of_cluster)
    }

    /// Where nothing is in danger.
    fn next_start(&self) -> String {
        if let Some(why) = self.why_unknown() {
            return format!(" The next start{why}.");
        }
        let brokers = match self.nodes.len() + self.digests().count() {
            0 => return String::new(),
            1 if self.partitions.iter().all(|row| row.topic == METADATA_TOPIC) => "The node".to_owned(),
            1 => "The broker".to_owned(),
            count => format!("Each of the {} nodes", grouped(count)),
        };
        let refetched: u64 = self.nodes.iter().map(|node| node.forecast.discarded_records()).sum();
        let then = match self.nodes.iter().find(|node| node.forecast.is_harmful()) {
            Some(node) => format!(", and {}", harms(self.report, node)),
            None if refetched > 0 => format!(", and fetch {} again from its leaders", counted(refetched, "record")),
            None if self.with_severity(Severity::Error).next().is_some() => ", and leave that as it is".to_owned(),
            None => String::new(),
        };
        let absent = self.clusters.iter().flat_map(|it| &it.forecast.absent_nodes).count();
        let absent = if absent > 0 { format!(" Not given: {}.", counted(absent, "node")) } else { String::new() };
        format!(" {brokers} would start{then}.{}{absent}", self.deletions())
    }

    /// A recorded deletion is no harm, but a start ends the last chance to take it back.
    fn deletions(&self) -> String {
        let deleted = self.findings.iter().filter(|it| it.consequence == Some(Consequence::DirectoryDeleted));
        let topics = BTreeSet::from_iter(deleted.filter_map(|finding| match &finding.remedy {
            Remedy::Undelete { topic, .. } => Some(topic),
            _ => None,
        }));
        let noun = match topics.len() {
            0 => return String::new(),
            1 => "topic",
            _ => "topics",
        };
        format!(" The start erases the records of deleted {noun} {}.", words::some_of(topics))
    }

    /// A quorum that cannot form comes first, then what the elections lose, then the first node that fails or does harm.
    fn danger_to_cluster(&self, it: &ClusterReport) -> String {
        let report = self.report;
        let name = match self.clusters.len() {
            1 => "THE CLUSTER".to_owned(),
            _ => format!("THE CLUSTER ON {}", it.first_path().shown()),
        };
        if let Some(quorum) = it.forecast.quorum.as_ref().filter(|quorum| quorum.outcome == QuorumOutcome::Fails) {
            return format!("{name} WILL NOT START: no quorum can form, because {}.", cluster::why_no_quorum(quorum));
        }
        let of_member = |member: &ClusterMember| {
            let local = report.node_at(&member.path).filter(|_| member.digest.is_none());
            let what = match (local, &member.digest) {
                (Some(node), _) => danger(report, node),
                (_, Some(digest)) if digest.starts == Some(false) => "fail, as its digest shows".to_owned(),
                _ => harms_in_cluster(report, member).unwrap_or_else(|| "do harm, as its digest shows".to_owned()),
            };
            format!("node {} would {what}", id(member))
        };
        let fails = |member: &&ClusterMember| match &member.digest {
            Some(digest) => digest.starts == Some(false),
            None => report.node_at(&member.path).is_some_and(|node| node.forecast.outcome == Outcome::Fails),
        };
        let of_elections = self.loss_in_elections(it);
        let endangered =
            || it.members.iter().find(|member| of_elections.is_none() && report.is_member_in_danger(member));
        let of_node = it.members.iter().find(fails).or_else(endangered).map(of_member);
        let winner = it.forecast.quorum.as_ref().and_then(|quorum| quorum.election.worst_winner());
        let of_metadata = winner
            .filter(|winner| winner.replay.image.topics.is_empty() && !it.forecast.partitions.is_empty())
            .map(|winner| format!("voter {} can be elected with metadata that has no topic", winner.voter));
        let causes: Vec<_> = [of_metadata, of_elections, of_node].into_iter().flatten().collect();
        format!("DO NOT START {name}: {}.", causes.join(", and "))
    }

    /// It counts only what findings still report, so that `--ignore` applies.
    fn loss_in_elections(&self, it: &ClusterReport) -> Option<String> {
        let is_reported = |consequence| {
            self.findings
                .iter()
                .any(|finding| finding.consequence.as_ref() == Some(&consequence) && it.contains(&finding.path))
        };
        let harmful = || it.forecast.partitions.iter().filter(|partition| partition.is_harmful());
        let uncontested = harmful().filter(|partition| !partition.history.is_contested());
        let lost: Vec<_> = uncontested
            .filter_map(|partition| {
                Some(partition.worst()?.loss.as_ref()?.acknowledged().offset_count()).filter(|it| *it > 0)
            })
            .collect();
        let contested = harmful().filter(|partition| partition.history.is_contested()).count();
        let of_short = is_reported(Consequence::ElectionTruncatesPeers).then(|| {
            let records = counted(lost.iter().copied().fold(0, u64::saturating_add), "acknowledged record");
            format!("its elections can lose up to {records} of {}", counted(lost.len(), "partition"))
        });
        let of_contested = (contested > 0 && is_reported(Consequence::OneHistoryTruncated))
            .then(|| format!("replicas with committed records have diverged in {}", counted(contested, "partition")));
        of_short.into_iter().chain(of_contested).reduce(|one, other| format!("{one}, and {other}"))
    }
}

fn id(member: &ClusterMember) -> String {
    member.node_id.map_or_else(|| member.name.shown().to_string(), |id| id.to_string())
}

/// For a node in danger, to follow "it would".
fn danger(report: &Report, node: &NodeForecast) -> String {
    match (node.forecast.outcome, &node.forecast.reason) {
        (Outcome::Fails, Some(why)) => format!("fail because {}", reason(why)),
        _ => harms(report, node),
    }
}

/// The harm that a digest's node does only beside the other nodes, to follow "it would".
fn harms_in_cluster(report: &Report, member: &ClusterMember) -> Option<String> {
    let harms: BTreeSet<_> = report.findings_at(&member.path).filter_map(Finding::harm).collect();
    (!harms.is_empty()).then(|| listed(harms.iter().map(Harm::to_string).collect()))
}

/// A sentence for each node: the release and mode that its forecast is for.
pub fn releases(report: &Report) -> impl Iterator<Item = String> {
    report.nodes.iter().filter_map(|node| {
        let Run { mode, releases, source } = node.forecast.run;
        let mode = match mode? {
            Mode::ZooKeeper => "under ZooKeeper",
            Mode::Migrating => "while it migrates from ZooKeeper to KRaft",
            Mode::Kraft => "in KRaft mode",
        };
        let source = match source {
            Source::Option => "as --kafka says",
            Source::Registration => "as the node's registration shows. --kafka names another",
            Source::Files => "as far as the files show. --kafka names the release",
        };
        let rules = match () {
            _ if !releases.are_from(Release::OLDEST) => {
                format!(" Before {0}, the rules of {0} are applied.", Release::OLDEST.minor_release())
            }
            _ if releases.latest > Release::NEWEST => {
                format!(" After {0}, the rules of {0} are applied.", Release::NEWEST)
            }
            _ => String::new(),
        };
        let whose = if report.nodes.len() > 1 { format!(" for {}", node.dirs[0].shown()) } else { String::new() };
        Some(format!("The forecast{whose} assumes Kafka {releases} {mode}, {source}.{rules}"))
    })
}

pub fn reason(reason: &Reason) -> String {
    match reason {
        Reason::FailsAt(path) => format!("of {}", path.shown()),
        Reason::UnknownEffect(path) => format!("the effect of {} is not known", path.shown()),
        Reason::BrokerRunning => "the broker is running".into(),
        Reason::LockUnknown => "the lock cannot be tested, so the broker may be running".into(),
        Reason::NoNode => "no meta.properties shows whose files these are".into(),
        Reason::DependsOnVoters => "it depends on the other voters".into(),
        Reason::NoMetadataLog => "the node's metadata log was not given".into(),
        Reason::LogDirsNotGiven => "only some of the node's log directories were given".into(),
        Reason::ArchiveDamaged => "the archive may lack some of its files".into(),
        Reason::PartitionsNotRead => "only some partitions were read".into(),
    }
}

/// What the start would destroy or undo, to follow "it would".
fn harms(report: &Report, node: &NodeForecast) -> String {
    let forecast = &node.forecast;
    let (discarded, revived) = (forecast.lost_records(), forecast.exposed_offsets());
    let strays = forecast.loads.iter().filter_map(|load| load.stray.filter(|it| it.is_mistake && !load.is_refetched));
    let (are_deleted, strays) = (strays.clone().any(|stray| stray.is_deleted), strays.count());
    let offline = words::some_of(forecast.offline_dirs.iter().map(|dir| dir.shown()));
    let counts = [
        (discarded > 0).then(|| format!("discard {}", counted(discarded, "intact record"))),
        (strays > 0 && are_deleted).then(|| format!("delete {}", counted(strays, "partition"))),
        (strays > 0 && !are_deleted).then(|| format!("rename {} to -stray", counted(strays, "partition"))),
        (revived > 0).then(|| format!("serve {} again", counted(revived, "deleted record"))),
        (!offline.is_empty()).then(|| format!("take {offline} offline")),
    ];
    let is_counted = |harm: &Harm| {
        (*harm == Harm::DiscardsRecords && discarded > 0) || (*harm == Harm::ServesDeletedRecords && revived > 0)
    };
    let of_findings = report.findings_of(node).filter_map(Finding::harm).filter(|harm| !is_counted(harm));
    let others: BTreeSet<_> = of_findings.chain(forecast.other_harms.iter().copied()).collect();
    let others = others.iter().map(Harm::to_string);
    listed(counts.into_iter().flatten().chain(others).collect())
}

/// `a and b`, or `a, b, and c`.
fn listed(phrases: Vec<String>) -> String {
    match phrases.split_last() {
        Some((last, others @ [_, _, ..])) => format!("{}, and {last}", others.join(", ")),
        _ => phrases.join(" and "),
    }
}

/// What the verdict leaves out.
fn left_aside(report: &Report) -> String {
    let left_out = [(report.ignored, "ignored finding"), (report.unread_segments, "unread segment")];
    let named: Vec<_> =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    if named.is_empty() { String::new() } else { format!(", leaving aside {}", named.join(" and ")) }
}
