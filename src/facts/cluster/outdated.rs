//! Finds the digests whose brokers have run since they were saved.

use super::node::NodeSummary;

/// A broker registers with a higher epoch at each start. So a digest is outdated if another node's metadata has a
/// later registration of its broker than the digest knows of. Its node's next start is then unknown.
pub fn mark_outdated(nodes: &mut [NodeSummary]) {
    let epoch_in = |node: &NodeSummary, id| Some(node.start.as_ref()?.member.replay()?.image.brokers.get(&id)?.epoch);
    let is_outdated = |digest: &NodeSummary| {
        let (id, start) = digest.node_id.zip(digest.start.as_ref()).filter(|_| digest.is_digest())?;
        // A damaged metadata log may have lost the registration.
        let is_intact = digest.replicas.iter().any(|it| it.summary.is_metadata_log() && it.summary.is_intact());
        let known = start.clean_shutdown_epoch.or(epoch_in(digest, id).filter(|_| is_intact))?;
        Some(
            nodes.iter().filter_map(|node| epoch_in(node, id)).max()?
                > known.max(epoch_in(digest, id).unwrap_or(known)),
        )
    };
    let outdated: Vec<_> = nodes.iter().map(|node| is_outdated(node) == Some(true)).collect();
    for start in nodes.iter_mut().zip(outdated).filter_map(|(node, is_it)| node.start.as_mut().filter(|_| is_it)) {
        (start.is_outdated, start.starts) = (true, None);
    }
}
