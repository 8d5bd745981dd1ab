//! The rules, one file for each subject. They read facts and the forecast, and no file.

mod appends;
mod assignment;
mod batches;
mod checkpoints;
mod clean_shutdown;
mod coordinator;
mod directories;
mod epochs;
mod identity;
mod indexes;
mod log_dir;
mod log_start;
mod losses;
mod metadata;
mod ownership;
mod producers;
mod quorum;
mod segments;
mod settings;
mod space;
mod unfinished;

pub(super) use metadata::quorum_lost;
use rayon::prelude::*;

use super::context::{NodeContext, RuleContext};
use crate::facts::node::NodeFacts;
use crate::finding::Finding;
use crate::forecast::Forecast;

const ABOUT_A_PARTITION: &[fn(&mut RuleContext)] = &[
    batches::check,
    appends::check,
    segments::check,
    losses::check,
    indexes::check,
    producers::check,
    epochs::check,
    coordinator::check,
    log_start::check,
    checkpoints::check_entries,
    assignment::check_topic_id,
];
const ABOUT_A_NODE: &[fn(&mut NodeContext)] = &[
    identity::check,
    checkpoints::check_files,
    checkpoints::check_cleaner_entries,
    assignment::check_node,
    metadata::check,
    directories::check,
    clean_shutdown::check,
    unfinished::check,
    log_dir::check,
    segments::check_apple_double,
    quorum::check,
    |context| context.run_about_host(ownership::check),
    |context| context.run_about_host(settings::check),
    |context| context.run_about_host(space::check),
];

pub fn all(node: &NodeFacts, forecast: &Forecast) -> Vec<Finding> {
    run(NodeContext::new(node, forecast, false), ABOUT_A_PARTITION, ABOUT_A_NODE)
}

/// The rules about the log end and the checkpoints, which need only the tails.
pub fn in_tails(node: &NodeFacts, forecast: &Forecast) -> Vec<Finding> {
    let about_a_partition =
        [batches::check, losses::check_tail, log_start::check_beyond_end, checkpoints::check_entries];
    run(NodeContext::new(node, forecast, true), &about_a_partition, &[checkpoints::check_files])
}

fn run(
    mut context: NodeContext,
    about_a_partition: &[fn(&mut RuleContext)],
    about_a_node: &[fn(&mut NodeContext)],
) -> Vec<Finding> {
    let check_partition = |number: usize| {
        let mut partition = context.partition(number);
        match &partition.facts.scan.failure {
            Some(failure) => partition.report(Finding::unreadable(partition.facts.path(), failure)),
            None => about_a_partition.iter().for_each(|rule| rule(&mut partition)),
        }
        partition.into_findings()
    };
    let mut findings: Vec<_> =
        (0..context.node.partitions.len()).into_par_iter().flat_map_iter(check_partition).collect();
    about_a_node.iter().for_each(|rule| rule(&mut context));
    findings.extend(context.into_findings());
    findings
}
