//! Mistaken actions that call themselves safe. The gate stops each, whoever writes it.

use std::path::{Path, PathBuf};

use super::approve;
use crate::facts::options::Options;
use crate::format::Offset;
use crate::format::names::{CheckpointKind, TopicPartition};
use crate::plan::action::{Action, Grade, Step};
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
