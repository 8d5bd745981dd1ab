//! New ids. They are derived and not random, so that every machine makes the same.

use sha2::{Digest, Sha256};

use crate::format::uuid::Uuid;

/// Like Kafka's own, it is a version 4 UUID whose text does not start with a dash.
pub fn derived(subject: &str) -> Uuid {
    let mut id = Uuid::ZERO;
    id.0.copy_from_slice(&Sha256::digest(subject)[..16]);
    (id.0[0], id.0[6], id.0[8]) = (id.0[0] & 0x7f, id.0[6] & 0x0f | 0x40, id.0[8] & 0x3f | 0x80);
    id
}
