//! Which replicas the controller can make the first leader of a partition after every broker has stopped.
//!
//! A broker leaves the ISR when it is fenced or registers again, and that happens in any order. Without eligible leader
//! replicas (ELR), the last one to leave stays in the ISR and is elected. With them the ISR empties, and those that
//! leave it once it is at its minimum size become eligible. A broker that reports an unclean shutdown is then no longer
//! eligible. If no replica is, the last known leader is elected. The lengths of the logs play no part.

use serde::Serialize;

use crate::facts::stored_replay::{MIN_ISR, UNCLEAN_ELECTION};
use crate::state::image::{Image, Partition};

const ELR_FEATURE: &str = "eligible.leader.replicas.version";

/// Why a replica can be elected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    InSync,
    Eligible,
    LastKnownLeader,
    /// `unclean.leader.election.enable`
    Unclean,
    /// It cannot lead at first, but it rejoins the ISR with a gap in its log, and can lead from then on.
    Rejoins,
}

/// The settings that decide one topic's elections.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    has_eligible_leaders: bool,
    min_isr: usize,
    allows_unclean: bool,
}

impl Rules {
    /// Any of the `controllers` may be the active one. `unclean_by_default` is from their `server.properties`.
    pub(super) fn of(image: &Image, topic: &str, controllers: &[i32], unclean_by_default: bool) -> Self {
        // No broker has a negative id, so that one finds the topic's value or the cluster's default.
        let ids = if controllers.is_empty() { &[-1] } else { controllers };
        let values = |key| ids.iter().map(move |id| image.setting(topic, *id, key, key).map(str::trim));
        Self {
            has_eligible_leaders: image.features.get(ELR_FEATURE).is_some_and(|level| *level > 0),
            min_isr: values(MIN_ISR).map(|value| value.and_then(|it| it.parse().ok()).unwrap_or(1)).min().unwrap_or(1),
            allows_unclean: values(UNCLEAN_ELECTION)
                .any(|value| value.map_or(unclean_by_default, |it| it.eq_ignore_ascii_case("true"))),
        }
    }

    /// `stopped_cleanly` is `None` for a broker that was not given, which may have done either.
    pub(super) fn electable(
        &self,
        partition: &Partition,
        stopped_cleanly: impl Fn(i32) -> Option<bool>,
    ) -> Vec<(i32, Reason)> {
        let (isr, eligible) = (&partition.isr, &partition.eligible_leaders);
        let may_be_clean = |id: &i32| stopped_cleanly(*id) != Some(false);
        let may_be_unclean = |id: &&i32| stopped_cleanly(**id) != Some(true);
        let none_may_stay_eligible = eligible.iter().all(|id| may_be_unclean(&id))
            && isr.iter().filter(may_be_unclean).count() >= self.min_isr.min(isr.len());
        let reason = |id: &i32| match () {
            _ if isr.contains(id) && (!self.has_eligible_leaders || may_be_clean(id) || none_may_stay_eligible) => {
                Some(Reason::InSync)
            }
            _ if eligible.contains(id) && may_be_clean(id) => Some(Reason::Eligible),
            _ if isr.is_empty() && none_may_stay_eligible && partition.last_known_eligible_leaders == [*id] => {
                Some(Reason::LastKnownLeader)
            }
            _ => self.allows_unclean.then_some(Reason::Unclean),
        };
        partition.replicas.iter().filter_map(|id| Some((*id, reason(id)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The controller's state of one partition, which changes as `PartitionChangeBuilder` changes it.
    #[derive(Clone)]
    struct Controller {
        isr: Vec<i32>,
        eligible: Vec<i32>,
        last_known: Option<i32>,
        registered: Vec<i32>,
    }

    /// Tries every order in which the brokers can be fenced, register, and be unfenced.
    fn first_leaders(state: &Controller, rules: Rules, clean: &[i32], found: &mut BTreeSet<i32>) {
        for id in 1..=3 {
            let is_registered = state.registered.contains(&id);
            let is_last_resort = state.eligible.is_empty() && state.last_known == Some(id);
            if is_registered
                && (state.isr == [id] || (state.isr.is_empty() && (state.eligible.contains(&id) || is_last_resort)))
            {
                found.insert(id);
            }
            for registers in [false, true] {
                let leaves_isr = state.isr.contains(&id) && (rules.has_eligible_leaders || state.isr.len() > 1);
                if is_registered || !(registers || leaves_isr) {
                    continue;
                }
                let mut next = state.clone();
                if leaves_isr {
                    next.isr.retain(|other| *other != id);
                    next.last_known = next.isr.is_empty().then_some(id);
                    next.eligible.extend((rules.has_eligible_leaders && next.isr.len() < rules.min_isr).then_some(id));
                }
                if registers {
                    next.registered.push(id);
                    next.eligible.retain(|other| *other != id || clean.contains(&id));
                }
                first_leaders(&next, rules, clean, found);
            }
        }
    }

    fn subsets() -> impl Iterator<Item = Vec<i32>> {
        (0..8).map(|bits| (1..=3).filter(|id| bits >> (id - 1) & 1 == 1).collect())
    }

    #[test]
    fn the_electable_replicas_are_those_that_some_order_of_events_elects() {
        let mut states = 0;
        for (has_eligible_leaders, min_isr) in [(false, 1), (false, 2), (true, 1), (true, 2), (true, 3)] {
            let rules = Rules { has_eligible_leaders, min_isr, allows_unclean: false };
            for (isr, eligible) in subsets().flat_map(|isr| subsets().map(move |eligible| (isr.clone(), eligible))) {
                let may_have_eligible = has_eligible_leaders && isr.len() < min_isr;
                if eligible.iter().any(|id| isr.contains(id) || !may_have_eligible)
                    || (isr.is_empty() && !has_eligible_leaders)
                {
                    continue;
                }
                let last_known = isr.is_empty().then_some(2);
                let partition = Partition {
                    replicas: vec![1, 2, 3],
                    isr: isr.clone(),
                    eligible_leaders: eligible.clone(),
                    last_known_eligible_leaders: Vec::from_iter(last_known),
                    ..Partition::default()
                };
                let state = Controller { isr, eligible, last_known, registered: Vec::new() };
                for clean in subsets() {
                    let mut found = BTreeSet::new();
                    first_leaders(&state, rules, &clean, &mut found);
                    let electable = rules.electable(&partition, |id| Some(clean.contains(&id)));
                    let ids: BTreeSet<_> = electable.iter().map(|(id, _)| *id).collect();
                    assert_eq!(ids, found, "{rules:?}, {partition:?}, clean: {clean:?}");
                    states += 1;
                }
            }
        }
        assert!(states > 500, "{states}");
    }

    #[test]
    fn an_unclean_election_can_choose_any_replica() {
        let partition = Partition { replicas: vec![1, 2], isr: vec![2], ..Partition::default() };
        let rules = Rules { has_eligible_leaders: true, min_isr: 1, allows_unclean: true };
        assert_eq!(rules.electable(&partition, |_| Some(true)), [(1, Reason::Unclean), (2, Reason::InSync)]);
    }
}
