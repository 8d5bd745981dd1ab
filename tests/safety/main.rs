//! Damages a recording in two to six ways at once, repairs it, and asserts that every command was safe.
//! The judge shares no code with kafsck. `docs/conformance.md` describes the `SAFETY_*` variables.

mod batch;
mod cluster_judge;
mod cluster_trial;
mod consumer;
mod damage;
mod disk;
mod judge;
mod log;
mod node;
mod observed;
mod recording;
mod text;
mod trial;

use std::env;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use cluster_trial::ClusterTrial;
use trial::Trial;

/// After the range come seeds with a rare kind of damage.
const SAMPLE: &str = "0..56,305,347,2744,3017,3087,3097,3202,3475,3615,3768,3978,4136,4380,4501,4511,4820,4844,5122,5246,5262,5667,6430,10160,10421,10427,10682,10886,10978,11590,11795,11849,12973,13118,13188,13895,14044,14315,14343,14679,16368,20623,22122,22156,23209,23328,30182,30292,30535,31176,31405,32283,33090,34755,34855,34981,70198,70716,71264,71749,72138,73125,75267,80419,81402,81457,83942,91543,94379";

/// The same for three replicas.
const CLUSTER_SAMPLE: &str = "0..12,39,138,139,205,210,224,291,380,407,477,598,662,756,967,1030,1039,1156,1285,5083,5747,5840,6211,6269,6343,6353,6405,10486,10867,10926,11048,11177";

/// Such as `0..5000`, or `17,40..50`.
fn seeds(sample: &str) -> Vec<u64> {
    let range = |text: &str| {
        let number = |text: &str| text.parse::<u64>().expect("SAFETY_SEEDS is like 17,40..50");
        text.split_once("..").map_or_else(|| number(text)..number(text) + 1, |(from, to)| number(from)..number(to))
    };
    env::var("SAFETY_SEEDS").as_deref().unwrap_or(sample).split(',').flat_map(range).collect()
}

fn binary() -> PathBuf {
    let binary = env::var_os("SAFETY_BINARY").map_or(env!("CARGO_BIN_EXE_kafsck").into(), PathBuf::from);
    binary.canonicalize().expect("SAFETY_BINARY")
}

#[test]
fn no_command_loses_hides_or_exposes_a_record() {
    let (binary, keep) = (binary(), env::var_os("SAFETY_KEEP"));
    let run = |seed: u64| {
        let mut trial = Trial::new(seed, &binary);
        let verdict = trial.run();
        keep.iter().for_each(|directory| trial.keep(&Path::new(directory).join(seed.to_string())));
        let story = trial.story.join("\n    ");
        verdict
            .map(|()| [trial.is_repaired, trial.is_excused])
            .map_err(|why| format!("seed {seed}, {}: {why}\n    {story}", trial.recording.name))
    };
    let results: Vec<_> = seeds(SAMPLE).into_par_iter().with_max_len(1).map(run).collect();
    let failures: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    let [repaired, excused] = [0, 1].map(|which| results.iter().flatten().filter(|ending| ending[which]).count());
    println!(
        "{} seeds: {repaired} end with no finding, {excused} of them with a false batch that nothing shows. {} are unsafe",
        results.len(),
        failures.len()
    );
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    // Refusing everything would be safe too.
    assert!(results.len() < 50 || 2 * repaired > results.len(), "most trials must end with no finding");
}

#[test]
fn a_cluster_keeps_every_record_that_survives_on_any_disk() {
    let (binary, keep) = (binary(), env::var_os("SAFETY_KEEP"));
    let run = |seed: u64| {
        let mut trial = ClusterTrial::new(seed, &binary);
        let verdict = trial.run();
        keep.iter().for_each(|directory| trial.keep(&Path::new(directory).join(format!("cluster-{seed}"))));
        verdict
            .map(|()| (seed, trial.is_complete_together, trial.is_repaired))
            .map_err(|why| format!("cluster seed {seed}: {why}\n    {}", trial.story.join("\n    ")))
    };
    let results: Vec<_> = seeds(CLUSTER_SAMPLE).into_par_iter().with_max_len(1).map(run).collect();
    let failures: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    let complete: Vec<_> = results.iter().flatten().filter(|(_, is_complete, _)| *is_complete).collect();
    let left: Vec<_> = complete.iter().filter(|(.., is_repaired)| !is_repaired).map(|(seed, ..)| seed).collect();
    println!(
        "{} seeds: in {} every batch survives on some disk, and all of those but {} end with no finding and no flag: \
         {left:?}. {} are unsafe",
        results.len(),
        complete.len(),
        left.len(),
        failures.len()
    );
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    assert!(
        results.len() < 20 || 4 * left.len() < complete.len(),
        "a cluster with every batch must mostly need no flag"
    );
}
