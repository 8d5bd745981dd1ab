//! Mistaken actions that call themselves safe. The gate stops each, whoever writes it.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::approve;
use crate::facts::options::Options;
use crate::format::Offset;
use crate::format::checkpoint::{EpochEntry, encode_epochs};
use crate::format::names::{self, CheckpointKind, Part, TopicPartition};
use crate::plan::action::{Action, Grade, Step};
use crate::plan::actions::clean_shutdown::around_changed_logs;
use crate::plan::cluster::ClusterAssessment;
use crate::plan::consent::Consent;
use crate::plan::draft::Draft;
use crate::state::nodes;
use crate::store::Store;
use crate::store::edit::Stage;

fn at(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/damaged/data").join(path)
}

/// The reasons for which the gate refuses the action.
fn refusals(owner: &str, consent: &Consent, mistake: impl Fn(&Store, &mut Action)) -> String {
    let (store, options) = (Store::default(), Options { for_plan: true, ..Options::default() });
    let before = ClusterAssessment::read(&store, &nodes::find(&store, &[at("")], None).unwrap(), &[], &options);
    let (mut draft, mut action) = (Draft::new(&store), Action::of(Step::safe(at(owner), "A mistake.")));
    mistake(&store, &mut action);
    draft.add(vec![(at(owner), action)]).unwrap();
    let after = draft.assess(&before, &options);
    let violations = approve(&before, &after, draft.store.planned(), &draft.steps, consent).err();
    violations.into_iter().flatten().map(|violation| violation.reason).collect()
}

#[track_caller]
fn assert_refused(owner: &str, reason: &str, mistake: impl Fn(&Store, &mut Action)) {
    let refusals = refusals(owner, &Consent::default(), mistake);
    assert!(refusals.contains(reason), "{refusals:?}");
}

#[test]
fn a_harmless_action_passes() {
    let remove_index = |_: &Store, action: &mut Action| action.remove(at("orders-0/00000000000000000000.timeindex"));
    assert_eq!(refusals("orders-0", &Consent::default(), remove_index), "");
}

#[test]
fn no_flag_lets_records_be_removed_without_a_word() {
    let remove_segment = |_: &Store, action: &mut Action| action.remove(at("orders-0/00000000000000000171.log"));
    let consent = Consent { allow_data_loss: true, last_copy: true, refetch: true, ..Consent::default() };
    assert!(refusals("orders-0", &consent, remove_segment).contains("remove intact records, at offsets 171-"));
}

#[test]
fn records_are_not_hidden() {
    assert_refused("orders-0", "discard or hide intact records, at offsets 0-99", |_, action| {
        let partition = TopicPartition { topic: "orders".into(), partition: 0 };
        action.set_entry(at(CheckpointKind::LogStart.file_name()), &partition, Some(Offset::ZERO + 100));
    });
}

#[test]
fn an_abort_is_not_forgotten() {
    assert_refused("payments-0", ".txnindex that contradicts its markers", |_, action| {
        action.remove(at("payments-0/00000000000000000000.txnindex"));
        action.write_in(Stage::Finish, at(".kafka_cleanshutdown"), Vec::new());
    });
}

#[test]
fn the_start_is_not_made_to_fail() {
    assert_refused("orders-0", "make the next start fail", |_, action| {
        action.write(at("orders-0/partition.metadata"), Vec::new());
    });
}

#[test]
fn a_recovery_that_is_needed_is_not_skipped() {
    assert_refused(".kafka_cleanshutdown", "skip the recovery", |_, action| {
        action.write_in(Stage::Finish, at(".kafka_cleanshutdown"), Vec::new());
    });
}

#[test]
fn a_lossy_step_needs_its_flag() {
    assert_refused("orders-0", "needs --allow-data-loss", |_, action| {
        action.remove(at("orders-0/00000000000000000000.timeindex"));
        action.say(Step::new(Grade::Lossy, at("orders-0"), "Lose something."));
    });
}

/// One state of the recorded cluster, without the padded indexes of its metadata logs, which a broker rebuilds.
pub fn unpack_cluster(state: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    let archive =
        std::fs::File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/kafka-4.4.0-cluster.tar.zst"));
    for entry in tar::Archive::new(zstd::Decoder::new(archive.unwrap()).unwrap()).entries().unwrap() {
        let mut entry = entry.unwrap();
        let path = entry.path().unwrap().into_owned();
        if path.starts_with(state) && entry.size() < 1 << 20 && path.extension().is_none_or(|it| it != "deleted") {
            entry.unpack_in(root.path()).unwrap();
        }
    }
    root
}

/// The reasons for which the gate refuses to let these nodes refetch `orders-0` from its second segment on.
fn refusals_of_refetch(root: &Path, nodes: &[usize]) -> String {
    let (store, options) = (Store::default(), Options { for_plan: true, ..Options::default() });
    let before =
        ClusterAssessment::read(&store, &nodes::find(&store, &[root.to_owned()], None).unwrap(), &[], &options);
    let (mut draft, name) = (Draft::new(&store), TopicPartition { topic: "orders".into(), partition: 0 });
    for (_, facts) in before.replicas_of(&name).filter(|(node, _)| nodes.contains(&(node + 1))) {
        let (directory, end) = (&facts.scan.partition_dir, facts.scan.segments[0].end_offset());
        let mut action = Action::of(Step::new(Grade::Refetch, facts.path(), "A mistake.").giving_up(end..Offset::MAX));
        for files in &directory.segments[1..] {
            files.parts().for_each(|part| action.remove(directory.path_of(files, part)));
        }
        let snapshots = directory.producer_snapshots.iter().filter(|offset| **offset > end);
        snapshots.for_each(|offset| action.remove(directory.numbered(*offset, Part::ProducerSnapshot)));
        let epochs: Vec<EpochEntry> =
            facts.scan.epoch_entries().iter().filter(|it| it.start_offset < end).copied().collect();
        action.write(facts.path().join(names::EPOCHS), encode_epochs(&epochs));
        [CheckpointKind::RecoveryPoint, CheckpointKind::HighWatermark]
            .into_iter()
            .for_each(|kind| action.lower_entry(facts, kind, end));
        draft.add(vec![(facts.path().to_owned(), action)]).unwrap();
    }
    draft
        .add(
            before.nodes.iter().flat_map(|node| around_changed_logs(&draft.store, &node.facts, &draft.steps)).collect(),
        )
        .unwrap();
    let (after, consent) = (draft.assess(&before, &options), Consent { refetch: true, ..Consent::default() });
    let violations = approve(&before, &after, draft.store.planned(), &draft.steps, &consent).err();
    violations.into_iter().flatten().map(|violation| violation.reason).collect()
}

#[test]
fn a_cluster_keeps_its_last_replica_and_every_one_that_can_be_elected() {
    let cluster = unpack_cluster("lagging");
    let refusals = |nodes: &[usize]| refusals_of_refetch(&cluster.path().join("lagging"), nodes);
    assert_eq!(refusals(&[3]), "");
    assert!(refusals(&[2]).contains("if it elects broker 2"), "{}", refusals(&[2]));
    assert!(refusals(&[1, 2, 3]).contains("from the last replica that has them"), "{}", refusals(&[1, 2, 3]));
}

#[test]
fn a_committed_history_is_not_given_up_for_another() {
    let cluster = unpack_cluster("diverged");
    let (root, file) = (cluster.path().join("diverged"), "n1/d1/replication-offset-checkpoint");
    assert_eq!(refusals_of_refetch(&root, &[1]), "");
    let high_watermarks = std::fs::read_to_string(root.join(file)).unwrap();
    std::fs::write(root.join(file), high_watermarks.replace("orders 0 504", "orders 0 532")).unwrap();
    assert!(refusals_of_refetch(&root, &[1]).contains("one of two histories"));
}
