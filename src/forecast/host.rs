//! Where the host or the settings stop the start.

use std::path::Path;

use super::load::Failure;
use super::profile::Profile;
use crate::facts::node::NodeFacts;
use crate::facts::permissions::{Permissions, UserSource};
use crate::facts::settings::Conflict;
use crate::facts::space::{Amount, Shortage};
use crate::finding::Effect;
use crate::format::settings::ServerConfig;

pub(super) fn failures(node: &NodeFacts, profile: &Profile) -> Vec<Failure> {
    let mut found = Vec::new();
    let mut add = |effect, path: &Path| found.push(Failure { effect, path: path.to_owned() });
    if let Some((file, config)) = &node.given.config {
        let effects = node.settings_conflicts.iter().filter_map(|conflict| of_conflict(conflict, node, profile));
        let hides_setting = config.hidden.iter().any(|key| ServerConfig::decides_start(key));
        effects.chain(hides_setting.then_some(Effect::Unknown)).for_each(|effect| add(effect, file));
    }
    for shortage in &node.shortages {
        shortage.log_dirs.iter().for_each(|number| add(of_shortage(shortage), node.log_dirs[*number].path()));
    }
    for permissions in node.log_dirs.iter().flat_map(|log_dir| &log_dir.permissions).filter(|it| it.are_the_brokers) {
        permissions.denied.iter().for_each(|files| add(of_denial(permissions), &files.first.path));
        permissions.unknown.iter().for_each(|files| add(Effect::Unknown, &files.first.path));
    }
    found
}

/// `None` if the node starts, with or without harm.
pub fn of_conflict(conflict: &Conflict, node: &NodeFacts, profile: &Profile) -> Option<Effect> {
    let is_controller = node.given.config.as_ref()?.1.roles.is_some_and(|roles| roles.has_controller());
    match conflict {
        Conflict::TwoIds(..) | Conflict::ZooKeeperOnKraft | Conflict::RolesAgainstVoters(_) => Some(Effect::Exits),
        // A static quorum without its voters elects nobody.
        Conflict::OtherVoters { configured: None, .. } => Some(Effect::NeverServes),
        Conflict::OtherVoters { .. } if profile.refuses_other_voters => Some(Effect::Exits),
        // It depends on the logs of voters that are not here.
        Conflict::OtherVoters { .. } => is_controller.then_some(Effect::Unknown),
        Conflict::ControllerRoleDropped { .. } | Conflict::MetadataDirNotListed(_) | Conflict::TooFewDirectories(_) => {
            Some(Effect::Unknown)
        }
        Conflict::BrokerRoleDropped(_) | Conflict::DirectoryNotListed(..) | Conflict::DirectoryGone(..) => None,
    }
}

/// What is needed is an estimate, so with some space left the start may just fit.
fn of_shortage(shortage: &Shortage) -> Effect {
    match shortage.free {
        // Recovery writes to a mapped index, and the JVM does not catch that fault as an I/O error.
        Amount { bytes: 0, .. } if shortage.has_crashed => Effect::Exits,
        Amount { inodes: 0, .. } if shortage.has_crashed => Effect::Offline,
        _ => Effect::Unknown,
    }
}

/// The owner of the log directory is only a guess at the broker's user.
fn of_denial(permissions: &Permissions) -> Effect {
    let is_at_start = permissions.denied.as_ref().is_some_and(|files| files.first.is_at_start);
    if is_at_start && permissions.source != UserSource::Owner { Effect::Offline } else { Effect::Unknown }
}
