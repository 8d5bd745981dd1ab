//! The result of a check: partitions, findings and the forecast.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::facts::cluster::node::NodeSummary;
use crate::facts::node::NodeFacts;
use crate::facts::partition::PartitionFacts;
use crate::facts::voters::Role;
use crate::finding::{Code, Consequence, Finding, Severity};
use crate::forecast::cluster::ClusterForecast;
use crate::forecast::cluster::quorum::QuorumOutcome;
use crate::forecast::{Forecast, Outcome, Reason};
use crate::format::Offset;
use crate::format::names::CheckpointKind;
use crate::format::uuid::Uuid;
use crate::scan::given::{LogDir, Node, PartitionPath};
use crate::store::archive::file::ArchiveFile;
use crate::words::lossy_path;

/// What a check found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    findings: Vec<Finding>,
    pub(crate) partitions: Vec<Row>,
    pub(crate) nodes: Vec<NodeForecast>,
    pub(crate) clusters: Vec<ClusterReport>,
    pub(crate) log_dirs: Vec<LogDirIds>,
    /// Flushed segments that a bounded scan left out.
    pub(crate) unread_segments: usize,
    /// Errors and warnings that were left out on request.
    pub(crate) ignored: usize,
}

/// One partition directory's offsets. Checkpoint values are as stored, except the log start offset.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub topic: String,
    pub partition: i32,
    pub log_start_offset: Option<Offset>,
    pub cleaner_offset: Option<Offset>,
    pub recovery_point: Option<Offset>,
    pub high_watermark: Option<Offset>,
    pub last_stable_offset: Option<Offset>,
    pub log_end_offset: Option<Offset>,
    pub batches: Option<u64>,
    pub records: Option<u64>,
    pub size_bytes: u64,
}

/// What a log directory's `meta.properties` says. The ids are `None` without a valid one.
#[derive(Clone, Debug, Serialize)]
pub struct LogDirIds {
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub cluster_id: Option<String>,
    pub node_id: Option<i32>,
    pub directory_id: Option<Uuid>,
}

/// The forecast for one node whose log directories were given in full.
#[derive(Clone, Debug)]
pub struct NodeForecast {
    pub dirs: Vec<PathBuf>,
    /// Its `server.properties`.
    pub settings: Option<PathBuf>,
    pub node_id: Option<i32>,
    pub is_sole_voter: bool,
    pub forecast: Arc<Forecast>,
    /// Every error of this node was left out on request, and with them the harm that they account for.
    pub has_only_ignored_errors: bool,
}

/// The forecast for the nodes that were checked as one cluster.
#[derive(Clone, Debug)]
pub struct ClusterReport {
    pub cluster_id: Option<String>,
    pub members: Vec<ClusterMember>,
    pub forecast: Arc<ClusterForecast>,
    pub undecided: Option<Undecided>,
    /// Of all its nodes and digests.
    paths: Arc<[PathBuf]>,
}

/// What leaves a cluster's start unknown, though each node's is known.
#[derive(Clone, Copy, Debug)]
pub enum Undecided {
    /// Some replica lacks committed records, and no metadata tells whether it can be elected.
    Elections,
    /// A broker may have lost a log directory, and no metadata tells which partitions it had.
    LogDirs,
    /// A gap in a compacted log may be a lost segment, and a digest has no keys to tell.
    CompactedGaps,
}

#[derive(Clone, Debug)]
pub struct ClusterMember {
    pub node_id: Option<i32>,
    /// Its log directories as a comma-separated list, or its digest.
    pub name: PathBuf,
    /// Its first log directory, by which its `NodeForecast` is found, or its digest.
    pub path: PathBuf,
    pub replicas: usize,
    pub digest: Option<DigestForecast>,
}

/// What a node's own check found before its digest was saved. A digest of version 1 has the defaults.
#[derive(Clone, Debug, Default)]
pub struct DigestForecast {
    pub starts: Option<bool>,
    pub is_harmful: bool,
    pub has_errors: bool,
    pub verdict: Option<String>,
}

/// What `check --gate` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Allowed,
    Blocked,
    /// The node has partitions, and no metadata log was given.
    BlockedByAbsentMetadataLog,
    /// A log directory of the node was not given, or has been wiped.
    BlockedByAbsentLogDir,
}

impl Report {
    /// Worst first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether there is neither an error nor a warning, as `check --strict` demands.
    pub fn is_sound(&self) -> bool {
        !self.has(Severity::Error) && !self.has(Severity::Warning)
    }

    /// Whether some finding is of this severity.
    pub fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    /// Without a forecast, only the tails were read.
    pub(super) fn of(node: &NodeFacts, mut findings: Vec<Finding>, forecast: Option<Arc<Forecast>>) -> Self {
        let dirs = &node.given.dirs;
        findings.retain(|finding| is_asked_about(&node.given, finding));
        let unread = |facts: &PartitionFacts| facts.scan.partition_dir.segments.len() - facts.scan.segments.len();
        let partitions = node.partitions.iter().map(|facts| Row::of(facts, forecast.is_some())).collect();
        let nodes = forecast.filter(|_| dirs.iter().all(|dir| dir.is_complete)).map(|forecast| NodeForecast {
            dirs: dirs.iter().map(|dir| dir.path.clone()).collect(),
            settings: node.given.config.as_ref().map(|(file, _)| file.clone()),
            node_id: node.given.id(),
            is_sole_voter: node.metadata.role == Some(Role::SoleVoter),
            has_only_ignored_errors: false,
            forecast,
        });
        let unread_segments = node.partitions.iter().map(unread).sum();
        let log_dirs = dirs.iter().filter(|dir| dir.is_complete).map(LogDirIds::of).collect();
        let nodes = Vec::from_iter(nodes);
        Self::join([Self { findings, partitions, log_dirs, nodes, unread_segments, ..Self::default() }])
    }

    pub(super) fn of_findings(findings: Vec<Finding>) -> Self {
        Self::join([Self { findings, ..Self::default() }])
    }

    pub(super) fn of_cluster(cluster: ClusterReport, findings: Vec<Finding>) -> Self {
        Self { clusters: vec![cluster], ..Self::of_findings(findings) }
    }

    pub(crate) fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.partitions.extend(part.partitions);
            all.findings.extend(part.findings);
            all.nodes.extend(part.nodes);
            all.clusters.extend(part.clusters);
            all.log_dirs.extend(part.log_dirs);
            all.unread_segments += part.unread_segments;
        }
        let weight = |finding: &Finding| (finding.severity, finding.effect().is_none());
        all.findings.sort_by(|a, b| (weight(a), &a.path, a.position()).cmp(&(weight(b), &b.path, b.position())));
        all
    }

    pub(super) fn keeping(mut self, is_kept: impl Fn(&Finding) -> bool) -> Self {
        self.findings.retain(is_kept);
        self
    }

    pub(super) fn with_archives(mut self, archives: Arc<[ArchiveFile]>) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.archives = Some(archives.clone()));
        self
    }

    pub(crate) fn ignoring(mut self, codes: &[Code]) -> Self {
        let left_out: Vec<_> = self.findings.extract_if(.., |finding| codes.contains(&finding.code)).collect();
        self.ignored += left_out.iter().filter(|finding| finding.is_alarm()).count();
        for node in &mut self.nodes {
            let has_error =
                |findings: &[Finding]| findings.iter().any(|it| it.severity == Severity::Error && node.owns(it));
            node.has_only_ignored_errors =
                (node.has_only_ignored_errors || has_error(&left_out)) && !has_error(&self.findings);
        }
        self
    }

    /// `None` unless the PATHs were one node's log directories.
    pub(crate) fn forecast(&self) -> Option<&Forecast> {
        match &self.nodes[..] {
            [node] => Some(&node.forecast),
            _ => None,
        }
    }

    /// The first node whose start would fail or do harm.
    pub(crate) fn node_in_danger(&self) -> Option<&NodeForecast> {
        self.nodes.iter().find(|node| self.is_in_danger(node))
    }

    pub(crate) fn is_in_danger(&self, node: &NodeForecast) -> bool {
        node.forecast.outcome == Outcome::Fails
            || (node.forecast.is_harmful() && !node.has_only_ignored_errors)
            || self.findings_of(node).any(|finding| finding.harm().is_some())
    }

    /// The first cluster that would not form a quorum, or in which some node would fail or do harm.
    pub(crate) fn cluster_in_danger(&self) -> Option<&ClusterReport> {
        self.clusters.iter().find(|cluster| self.is_cluster_in_danger(cluster))
    }

    pub(crate) fn is_cluster_in_danger(&self, cluster: &ClusterReport) -> bool {
        cluster.forecast.quorum.as_ref().is_some_and(|quorum| quorum.outcome == QuorumOutcome::Fails)
            || cluster.members.iter().any(|member| self.is_member_in_danger(member))
    }

    pub(crate) fn is_member_in_danger(&self, member: &ClusterMember) -> bool {
        let Some(digest) = &member.digest else {
            return self.node_at(&member.path).is_some_and(|it| self.is_in_danger(it));
        };
        let errors = || self.findings_at(&member.path).filter(|finding| finding.severity == Severity::Error);
        let has_only_ignored_errors = digest.has_errors && errors().next().is_none();
        digest.starts == Some(false)
            || (digest.is_harmful && !has_only_ignored_errors)
            || errors().any(|finding| finding.harm().is_some())
    }

    pub(crate) fn node_at(&self, first_dir: &Path) -> Option<&NodeForecast> {
        self.nodes.iter().find(|node| node.dirs[0] == first_dir)
    }

    pub(crate) fn findings_at<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(move |finding| finding.path.starts_with(path))
    }

    /// The digests' nodes, of every cluster.
    pub(crate) fn digests(&self) -> impl Iterator<Item = (&ClusterMember, &DigestForecast)> {
        let members = self.clusters.iter().flat_map(|cluster| &cluster.members);
        members.filter_map(|member| Some((member, member.digest.as_ref()?)))
    }

    pub(crate) fn findings_of<'a>(&'a self, node: &'a NodeForecast) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(|finding| node.owns(finding))
    }

    /// Where the start is not forecast, any error blocks it.
    pub(crate) fn gate(&self) -> Start {
        let is_forecast = (!self.nodes.is_empty() || !self.clusters.is_empty())
            && self.nodes.iter().all(|node| node.forecast.outcome != Outcome::Unknown)
            && self.digests().all(|(_, digest)| digest.starts.is_some())
            && self.findings.iter().all(|finding| finding.code != Code::ArchiveDamaged);
        let is_in_danger = self.node_in_danger().is_some() || self.cluster_in_danger().is_some();
        if self.findings.iter().any(|finding| finding.consequence == Some(Consequence::LogDirsNotGiven)) {
            let lacks_metadata_log = self.nodes.iter().any(|node| node.forecast.reason == Some(Reason::NoMetadataLog));
            if lacks_metadata_log { Start::BlockedByAbsentMetadataLog } else { Start::BlockedByAbsentLogDir }
        } else if is_in_danger || (!is_forecast && self.has(Severity::Error)) {
            Start::Blocked
        } else {
            Start::Allowed
        }
    }
}

impl NodeForecast {
    pub fn owns(&self, finding: &Finding) -> bool {
        self.dirs.iter().chain(&self.settings).any(|path| finding.path.starts_with(path))
    }
}

impl ClusterReport {
    pub(super) fn of(
        nodes: &[NodeSummary],
        forecast: Arc<ClusterForecast>,
        paths: Arc<[PathBuf]>,
        undecided: Option<Undecided>,
    ) -> Self {
        let member = |node: &NodeSummary| {
            let own = node.start.as_ref().map(|start| DigestForecast {
                starts: start.starts,
                is_harmful: start.is_harmful,
                has_errors: start.error_count > 0,
                verdict: start.verdict.clone(),
            });
            let digest = node.is_digest().then(|| own.unwrap_or_default());
            ClusterMember {
                node_id: node.node_id,
                name: node.name.clone(),
                path: node.first_path().to_owned(),
                replicas: node.replicas.len(),
                digest,
            }
        };
        let mut members: Vec<_> = nodes.iter().map(member).collect();
        members.sort_by_key(|member| member.node_id);
        let cluster_id = nodes.iter().find_map(|node| node.cluster_id.clone());
        Self { cluster_id, members, forecast, undecided, paths }
    }

    pub fn first_path(&self) -> &Path {
        &self.paths[0]
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.paths.iter().any(|own| path.starts_with(own))
    }
}

impl LogDirIds {
    fn of(dir: &LogDir) -> Self {
        Self {
            path: dir.path.clone(),
            cluster_id: dir.meta().and_then(|meta| meta.cluster_id.clone()),
            node_id: dir.meta().and_then(|meta| meta.node_id),
            directory_id: dir.meta().and_then(|meta| meta.directory_id),
        }
    }
}

impl Row {
    fn of(facts: &PartitionFacts, is_counted: bool) -> Self {
        let scan = &facts.scan;
        let is_counted = is_counted
            && scan.failure.is_none()
            && scan.segments.len() == scan.partition_dir.segments.len()
            && scan.segments.iter().all(|segment| segment.failure.is_none());
        Self {
            path: facts.path().to_owned(),
            topic: facts.name().partition.topic.clone(),
            partition: facts.name().partition.partition,
            log_start_offset: facts.log_start.offset,
            cleaner_offset: facts.entry(CheckpointKind::Cleaner),
            recovery_point: facts.entry(CheckpointKind::RecoveryPoint),
            high_watermark: facts.entry(CheckpointKind::HighWatermark),
            last_stable_offset: facts.last_stable_offset(),
            log_end_offset: scan.end_offset(),
            batches: is_counted.then(|| scan.segments.iter().map(|segment| segment.summary.batches).sum()),
            records: is_counted.then(|| scan.records()),
            size_bytes: scan.size_bytes(),
        }
    }
}

/// A PATH that is one file or one partition gets the findings about that alone, and those that make any answer doubtful.
fn is_asked_about(node: &Node, finding: &Finding) -> bool {
    let names = |path: PathBuf| finding.path == path || finding.related.contains(&path);
    let is_about = |at: &PartitionPath| match &at.only_file {
        Some(_) => names(at.given_path()),
        None => finding.partition_dir.as_ref() == Some(&at.path) || finding.qualifies_every_partition,
    };
    let is_about_settings = node.config.as_ref().is_some_and(|(file, _)| finding.path == *file);
    node.dirs.iter().any(|dir| {
        if dir.unchecked.iter().any(|unchecked| unchecked.path == finding.path) {
            return true;
        }
        if dir.is_complete {
            return is_about_settings || finding.path.starts_with(&dir.path);
        }
        dir.named_files.iter().any(|file| names(dir.path.join(file))) || dir.partition_dirs.iter().any(is_about)
    })
}
