//! `--config` compared with the disks. Where the disks agree with each other, the fix is to change the setting back.

use std::path::Path;

use crate::check::context::NodeContext;
use crate::facts::settings::{Conflict, LeftOut};
use crate::finding::{Code, Consequence, Finding, Remedy, Severity};
use crate::forecast::host;
use crate::format::release::Mode;
use crate::format::settings::{DEFAULT_LOG_DIR, Roles, ServerConfig};
use crate::sys::path::Shown;
use crate::words::{self, counted, grouped};

pub fn check(context: &mut NodeContext) {
    let node = context.node;
    let Some((file, config)) = &node.given.config else { return };
    for conflict in &node.settings_conflicts {
        let finding = of_conflict(context, file, config, conflict);
        let finding = match host::of_conflict(conflict, node, &context.forecast.profile) {
            Some(effect) => finding.next_start(Consequence::Start(effect)).severity_of(Severity::Error),
            None => finding,
        };
        context.report(finding);
    }
    let not_compared = |message: String| Finding::new(Code::NotChecked, file, message).remedy(Remedy::Nothing);
    if !config.placeholders.is_empty() {
        let keys = config.placeholders.join(", ");
        context
            .report(not_compared(format!("These settings have a placeholder, so their values are not known: {keys}.")));
    }
    if config.log_dirs.is_empty() && config.directories().is_some_and(|dirs| dirs.contains(&DEFAULT_LOG_DIR)) {
        let message = format!("It sets no log.dirs. Unless its command line does, the broker uses {DEFAULT_LOG_DIR}.");
        context.report(not_compared(message));
    }
    if config.directories().is_some_and(|dirs| config.log_dirs.is_empty() && !dirs.contains(&DEFAULT_LOG_DIR)) {
        let message = format!(
            "It sets no log.dirs, so the controller also needs the meta.properties that was formatted in {DEFAULT_LOG_DIR}. \
             That was not checked. Set log.dirs to the metadata directory."
        );
        context.report(not_compared(message));
    }
    let has_quorum = config.voters.is_some() || !config.bootstrap_servers.is_empty();
    let lacking = match config.mode() {
        None => Some("process.roles nor zookeeper.connect"),
        Some(Mode::Kraft) if !has_quorum => Some("controller.quorum.voters nor controller.quorum.bootstrap.servers"),
        Some(_) => None,
    };
    if let Some(keys) = lacking.filter(|_| config.placeholders.is_empty() && config.hidden.is_empty()) {
        context.report(not_compared(format!("It sets neither {keys}. Unless its command line does, the node exits.")));
    }
    for key in &config.hidden {
        let message =
            format!("A byte order mark or a no-break space is part of the name {key}, so the broker ignores it.");
        let finding = Finding::new(Code::SettingsConflict, file, message).remedy(Remedy::SaveAsAscii);
        context.report(match ServerConfig::decides_start(key) {
            true => finding,
            false => finding.severity_of(Severity::Warning),
        });
    }
}

fn of_conflict(context: &NodeContext, file: &Path, config: &ServerConfig, conflict: &Conflict) -> Finding {
    let node = context.node;
    let id = node.given.id().or(config.node_id).unwrap_or(-1);
    let finding = |message: String| Finding::new(Code::SettingsConflict, file, message);
    let set = |key, value: &str| Remedy::ChangeSetting { key, value: value.to_owned() };
    let has_partitions = node.partitions.iter().any(|facts| !facts.name().is_metadata_log());
    let is_voter = node.metadata.voters.as_ref().map(|voters| voters.contains(&id));
    let roles_on_disk = match (is_voter, has_partitions) {
        (Some(true), true) => Roles::Combined.name(),
        (Some(true), false) => Roles::Controller.name(),
        (Some(false), _) => Roles::Broker.name(),
        (None, _) => "the roles that this node had",
    };
    let voters_on_disk = || {
        let listed = node.metadata.voters.iter().flatten().map(|id| format!("{id}@HOST:PORT"));
        set("controller.quorum.voters", &listed.collect::<Vec<_>>().join(","))
    };
    match conflict {
        Conflict::TwoIds(node_id, broker_id) => {
            let key = if *node_id == id { "broker.id" } else { "node.id" };
            finding(format!("It sets node.id to {node_id}, and broker.id to {broker_id}."))
                .remedy(set(key, &id.to_string()))
        }
        Conflict::ZooKeeperOnKraft => {
            finding("It is a ZooKeeper broker's, but the log directories were formatted for KRaft.".to_owned())
                .remedy(set("process.roles", roles_on_disk))
        }
        Conflict::RolesAgainstVoters(roles) => {
            let (name, is) = (roles.name(), if roles.has_controller() { "is not" } else { "is" });
            let finding = finding(format!("process.roles is {name}, but node {id} {is} in controller.quorum.voters."));
            let have_voters_changed = is_voter == Some(roles.has_controller());
            finding.remedy(if have_voters_changed { voters_on_disk() } else { set("process.roles", roles_on_disk) })
        }
        Conflict::ControllerRoleDropped { is_sole_voter } => {
            let voter = if *is_sole_voter { "the only voter" } else { "one of the voters" };
            finding(format!("process.roles is broker, but the metadata log has node {id} as {voter}."))
                .remedy(set("process.roles", roles_on_disk))
        }
        Conflict::BrokerRoleDropped(left_out) => {
            let finding = finding(format!("process.roles is controller, but the node has {}", describe(left_out)));
            weighed(finding, left_out, Consequence::BrokerNotStarted).remedy(set("process.roles", roles_on_disk))
        }
        Conflict::OtherVoters { stored, configured } => {
            let ids = |ids: &[i32]| ids.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
            let is_added = configured.iter().flatten().any(|voter| !stored.contains(voter));
            let risk = if is_added { " New voters that form a majority can elect an empty metadata log." } else { "" };
            let configured = configured.as_deref().map_or("is not set".to_owned(), |it| format!("has {}", ids(it)));
            let stored = ids(stored);
            finding(format!(
                "controller.quorum.voters {configured}, but quorum-state has a static quorum of {stored}.{risk}"
            ))
            .severity_of(Severity::Warning)
            .next_start(Consequence::OtherVotersAsked)
            .remedy(voters_on_disk())
        }
        Conflict::DirectoryNotListed(number, left_out) => {
            let dir = node.log_dirs[*number].path();
            let finding = finding(format!("log.dirs does not list {}, which has {}", dir.shown(), describe(left_out)));
            weighed(finding, left_out, starts_empty(left_out)).related([dir.to_owned()]).remedy(Remedy::ListLogDir)
        }
        Conflict::MetadataDirNotListed(number) => {
            let dir = node.log_dirs[*number].path();
            let message = format!(
                "It does not name {}, which has the metadata log. The node would start with an empty one.",
                dir.shown()
            );
            finding(message).related([dir.to_owned()]).remedy(Remedy::SetMetadataLogDir)
        }
        Conflict::TooFewDirectories(surplus) => {
            let listed = counted(config.log_dirs.len(), "directory");
            let message = format!("log.dirs lists {listed}, but {} more with partitions were given.", grouped(surplus));
            finding(message).remedy(Remedy::ListLogDir)
        }
        Conflict::DirectoryGone(ids, left_out) => {
            let ids = if ids.is_empty() { String::new() } else { format!(" (directory.id {})", words::some_of(ids)) };
            let message = format!(
                "A log directory{ids} is no longer in log.dirs, or was formatted again. By the metadata it had {}",
                describe(left_out)
            );
            weighed(finding(message), left_out, starts_empty(left_out)).remedy(Remedy::ListLogDir)
        }
    }
}

fn starts_empty(left_out: &LeftOut) -> Consequence {
    Consequence::CreatedAgainEmpty { last_replicas: left_out.last_replicas }
}

/// It is a warning if other brokers have all that is left out.
fn weighed(finding: Finding, left_out: &LeftOut, consequence: Consequence) -> Finding {
    match (left_out.last_replicas, consequence) {
        (0, Consequence::BrokerNotStarted) => {
            finding.severity_of(Severity::Warning).next_start(Consequence::DirectoryUnused)
        }
        (0, consequence) => finding.severity_of(Severity::Warning).next_start(consequence),
        (_, consequence) => finding.next_start(consequence),
    }
}

fn describe(LeftOut { partitions, last_replicas }: &LeftOut) -> String {
    let elsewhere = match *last_replicas {
        0 => "Another broker was in sync for each".to_owned(),
        all if all == partitions.len() => "No other broker is known to have been in sync".to_owned(),
        some => format!("For {} of them, no other broker is known to have been in sync", grouped(some)),
    };
    format!("{}: {}. {elsewhere}.", counted(partitions.len(), "partition"), words::some_of(partitions))
}
