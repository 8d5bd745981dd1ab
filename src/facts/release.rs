//! Which release of Kafka last ran on a node, and in which mode, as the disk shows it; and which will run next.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::format::names::{self, PartitionDirKind};
use crate::format::release::{Mode, Release, Releases};
use crate::scan::given::{LogDir, Node};
use crate::state::image::{Image, TOPIC_RESOURCE};
use crate::state::replay::Replay;
use crate::store::Store;

/// One run of Kafka on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// `None` for files that belong to no node.
    pub mode: Option<Mode>,
    pub releases: Releases,
    pub source: Source,
}

/// What tells the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// `--kafka`
    Option,
    /// The node's own, in the metadata log. It has the versions that the binary supports.
    Registration,
    /// Files and fields that only some releases write.
    Files,
}

impl Run {
    pub(super) fn last(store: &Store, node: &Node, clean_shutdown_epoch: Option<i64>, replay: Option<&Replay>) -> Self {
        let (image, id) = (replay.map(|replay| &replay.image), node.id());
        let broker = image.zip(id).and_then(|(image, id)| image.brokers.get(&id));
        let controller = image.zip(id).and_then(|(image, id)| image.controllers.get(&id));
        let mode = mode(node, clean_shutdown_epoch, broker.map(|broker| broker.is_migrating));

        // A migrating broker registers the version of its protocol instead.
        let of_broker = broker.filter(|broker| !broker.is_migrating).and_then(|it| it.highest_metadata_version);
        let registered = of_broker.max(controller.and_then(|controller| controller.highest_metadata_version));
        let metas = || node.dirs.iter().filter_map(LogDir::meta);
        let has_directory_id = metas().any(|meta| meta.directory_id.is_some());
        let has_topic_id = || node.partition_dirs().any(|at| store.exists(&at.path.join(names::PARTITION_METADATA)));

        let from = |is_shown: bool, release| is_shown.then(|| Releases::from_release(release));
        // The surest sign first. One that contradicts an earlier one is ignored.
        let signs = [
            mode.map(releases_with),
            registered.map(Releases::with_highest),
            image.and_then(Image::metadata_version).map(Releases::supporting),
            from(replay.is_some_and(|replay| replay.has_bootstrap_snapshot), Release(4, 4, 0)),
            from(image.is_some_and(|image| image.voters.is_some()), Release(3, 9, 0)),
            from(has_directory_id || clean_shutdown_epoch.is_some(), Release(3, 7, 0)),
            (!has_directory_id && metas().any(|meta| meta.is_kraft())).then(|| Releases::up_to(3, 6)),
            (broker.is_some_and(|it| !it.is_migrating) && of_broker.is_none()).then(|| Releases::up_to(3, 2)),
            from(node.partition_dirs().any(|at| at.name.kind == PartitionDirKind::Stray), Release(3, 6, 1)),
            from(node.dirs.iter().any(|dir| dir.has(names::REMOTE_INDEX_CACHE)), Release(3, 5, 0)),
            from(mode != Some(Mode::Kraft) && has_topic_id(), Release(2, 8, 0)),
        ];
        let releases = signs.into_iter().flatten().fold(Releases::ANY, |known, sign| known.and(sign).unwrap_or(known));
        Self { mode, releases, source: if registered.is_some() { Source::Registration } else { Source::Files } }
    }

    /// The same again, unless the settings or `--kafka` say otherwise.
    pub(super) fn next(&self, node: &Node, kafka: Option<Releases>) -> Self {
        let needs_kraft = kafka.is_some_and(|kafka| !has_mode(kafka, Mode::ZooKeeper));
        let configured = node.config.as_ref().and_then(|(_, config)| config.mode());
        let mode = configured.or(self.mode.map(|last| if needs_kraft { Mode::Kraft } else { last }));
        match (kafka, mode) {
            (Some(releases), _) => Self { mode, releases, source: Source::Option },
            // A change of mode often comes with an upgrade.
            (None, Some(new)) if self.mode == Some(Mode::ZooKeeper) && mode != self.mode => {
                let releases = Releases::from_release(self.releases.earliest).and(releases_with(new));
                Self { mode, releases: releases.unwrap_or(self.releases), source: Source::Files }
            }
            (None, _) => Self { mode, ..*self },
        }
    }

    pub fn is_kraft(&self) -> bool {
        self.mode == Some(Mode::Kraft)
    }
}

/// A release that is newer than any known has the modes of the newest.
fn has_mode(releases: Releases, mode: Mode) -> bool {
    Releases { earliest: releases.earliest.min(Release::NEWEST), ..releases }.and(releases_with(mode)).is_some()
}

/// The releases that can run in this mode.
fn releases_with(mode: Mode) -> Releases {
    match mode {
        Mode::ZooKeeper => Releases::up_to(3, 9),
        Mode::Migrating => Releases { earliest: Release(3, 4, 0), ..Releases::up_to(3, 9) },
        Mode::Kraft => Releases::from_release(Release(2, 8, 0)),
    }
}

/// A migrated broker keeps version 0 of `meta.properties` for good. In doubt it counts as KRaft, which has more to lose.
fn mode(node: &Node, clean_shutdown_epoch: Option<i64>, is_registered_as_migrating: Option<bool>) -> Option<Mode> {
    let metas = || node.dirs.iter().filter_map(LogDir::meta);
    // Under ZooKeeper, only a migration gives a directory an id.
    let has_known_quorum = node.metadata_log().is_some() || metas().any(|meta| meta.directory_id.is_some());
    Some(match (is_registered_as_migrating, clean_shutdown_epoch) {
        (_, Some(0..)) => Mode::Kraft,
        (Some(true), _) => Mode::Migrating,
        (Some(false), _) => Mode::Kraft,
        _ if metas().any(|meta| meta.is_kraft()) => Mode::Kraft,
        _ if metas().next().is_none() => return node.metadata_log().map(|_| Mode::Kraft),
        _ if !has_known_quorum => Mode::ZooKeeper,
        (None, Some(_)) => Mode::Migrating,
        (None, None) => Mode::Kraft,
    })
}

/// Why the release that is to start refuses the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Mode(Mode),
    /// With the cluster's `metadata.version`.
    NewerMetadata(i16),
    OlderMetadata,
    /// These topics have logs here, and a `segment.bytes` below [`SMALLEST_SEGMENT_BYTES`].
    SmallSegments(BTreeSet<String>),
}

/// From 4.1. Earlier releases accept 14.
pub const SMALLEST_SEGMENT_BYTES: i32 = 1 << 20;

impl Unsupported {
    /// With the file that shows it. Only `--kafka` can name a release that does not fit the disk.
    pub(super) fn of(node: &Node, next: &Run, image: Option<&Image>) -> Option<(PathBuf, Self)> {
        let mode = next.mode.filter(|_| next.source == Source::Option)?;
        if !has_mode(next.releases, mode) {
            return Some((node.dirs.first()?.path.join(names::META_PROPERTIES), Self::Mode(mode)));
        }
        let image = image.filter(|image| next.is_kraft() && !image.brokers.is_empty())?;
        let unsupported = match image.metadata_version() {
            Some(level) if !next.releases.may_be_from(Releases::supporting(level).earliest) => {
                Self::NewerMetadata(level)
            }
            None | Some(..7) if next.releases.are_from(Release(4, 0, 0)) => Self::OlderMetadata,
            _ if next.releases.are_from(Release(4, 1, 0)) => Self::small_segments(node, image)?,
            _ => return None,
        };
        Some((node.metadata_log()?.path.clone(), unsupported))
    }

    fn small_segments(node: &Node, image: &Image) -> Option<Self> {
        let is_small = |topic: &&String| {
            let bytes = image.configs.get(&TOPIC_RESOURCE).and_then(|topics| topics.get(*topic)?.get("segment.bytes"));
            bytes.and_then(|bytes| bytes.trim().parse::<i32>().ok()).is_some_and(|bytes| bytes < SMALLEST_SEGMENT_BYTES)
        };
        let topics = node.partition_dirs().map(|at| &at.name.partition.topic);
        let small: BTreeSet<_> = topics.filter(is_small).cloned().collect();
        (!small.is_empty()).then_some(Self::SmallSegments(small))
    }
}
