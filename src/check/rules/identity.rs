//! `meta.properties` in each log directory, compared with the others and with `--config`.

use crate::check::context::NodeContext;
use crate::facts::identity::Problem;
use crate::finding::{Code, Consequence, Finding, Remedy};
use crate::format::java::Exception;
use crate::format::names::META_PROPERTIES;
use crate::scan::given::LogDir;
use crate::scan::stored::Unreadable;
use crate::sys::path::Shown;

pub fn check(context: &mut NodeContext) {
    let (node, dirs) = (context.node, &context.node.given.dirs);
    let settings = node.given.config.as_ref().map(|(file, _)| file.clone()).unwrap_or_default();
    let reference = node.identity.reference.map(|number| &dirs[number]);
    let ids = reference.map_or(String::new(), |dir| format!(" {} has {}.", dir.path.shown(), describe(dir)));
    for (dir, problem) in node.identity.problems.iter().map(|(number, problem)| (&dirs[*number], problem)) {
        let file_of = |dir: &LogDir| dir.path.join(META_PROPERTIES);
        let conflict = |message: String| Finding::new(Code::IdentityConflict, file_of(dir), message);
        context.report(match problem {
            Problem::Missing if context.forecast.profile.needs_meta_properties => {
                let contents = match dir.partition_dirs[..] {
                    [] => "and the directory holds no partition: is the volume mounted?",
                    _ => "though the directory holds partitions.",
                };
                Finding::new(Code::IdentityMissing, file_of(dir), format!("It is missing, {contents}{ids}"))
                    .related([dir.path.clone()])
            }
            Problem::Missing => Finding::new(
                Code::NotChecked,
                &dir.path,
                "It has no meta.properties. A KRaft broker would refuse it, and a ZooKeeper broker would write one.",
            ),
            Problem::Rejected(rejection) if rejection.exception == Exception::Unknown => {
                Finding::unreadable(file_of(dir), &Unreadable { reason: rejection.reason.clone(), is_too_large: false })
            }
            Problem::Rejected(rejection) => Finding::new(
                Code::IdentityMalformed,
                file_of(dir),
                format!("The broker cannot use it: {rejection}.{ids}"),
            ),
            Problem::OtherIds(other) => {
                let node_id = |dir: &LogDir| dir.meta().and_then(|meta| meta.node_id);
                let is_one_node = node_id(dir) == node_id(&dirs[*other]) && node.next_start.is_kraft();
                conflict(format!("It has {}, but{ids}", describe(dir)))
                    .related([file_of(&dirs[*other])])
                    .remedy(if is_one_node { Remedy::RescueWithClusterId } else { Remedy::Usual })
            }
            Problem::SameDirectoryId(other) => {
                conflict(format!("It has the same directory.id as {}.", dirs[*other].path.shown()))
                    .related([file_of(&dirs[*other])])
            }
            Problem::OtherNodeIdInSettings { id, registered } => {
                let stored = dir.meta().and_then(|meta| meta.node_id).unwrap_or(-1);
                let is_alone = node.identity.problems.len() == 1;
                let (and_metadata, remedy) = match registered {
                    Some(owner) if owner == id => (", as does the cluster's metadata", Remedy::RestoreNodeId(*id)),
                    None if is_alone => ("", Remedy::ChangeNodeId(stored)),
                    _ => ("", Remedy::Usual),
                };
                conflict(format!("It has {}, but {} says node {id}{and_metadata}.", describe(dir), settings.shown()))
                    .related([settings.clone()])
                    .remedy(remedy)
            }
            Problem::RegisteredTo(owner) => {
                let stored = dir.meta().and_then(|meta| meta.node_id).unwrap_or(-1);
                conflict(format!(
                    "It has {}, but the cluster's metadata has this directory on node {owner}.",
                    describe(dir)
                ))
                .next_start(Consequence::DependsOnNodeId { registered: *owner, stored })
            }
        });
    }
    if let Some((expected, log)) = node.identity.expected_metadata_dir.as_ref().zip(node.given.metadata_log()) {
        let message = format!("{} puts the metadata log in {}.", settings.shown(), expected.shown());
        let finding = Finding::new(Code::IdentityConflict, &log.path, message);
        context.report(finding.related([settings]).remedy(Remedy::SetMetadataLogDir));
    }
}

fn describe(dir: &LogDir) -> String {
    let node = dir.meta().and_then(|meta| meta.node_id).map_or("no node id".to_owned(), |id| format!("node {id}"));
    let cluster = dir.meta().and_then(|meta| meta.cluster_id.as_ref());
    cluster.map_or(node.clone(), |cluster| format!("{node} of cluster {cluster:?}"))
}
