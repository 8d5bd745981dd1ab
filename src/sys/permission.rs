//! Whether some user may use a file, by its owner, its mode and its ACL. See acl(5).

use std::io;
use std::path::Path;

use super::os::acl;
use super::stat::Access;
use super::user::User;

pub const READ: u32 = 0o4;
pub const READ_WRITE: u32 = 0o6;
pub const READ_WRITE_ENTER: u32 = 0o7;

// The tags in linux/posix_acl.h.
const NAMED_USER: u16 = 0x02;
const OWNING_GROUP: u16 = 0x04;
const NAMED_GROUP: u16 = 0x08;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Granted,
    Denied,
    /// It depends on groups that the user may be in, or on an ACL that is not understood.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
struct AclEntry {
    tag: u16,
    rights: u32,
    id: u32,
}

/// `access` stands for the owner and mode of the file at `path`, which a plan may have changed.
pub fn of(user: &User, path: &Path, access: Access, needed: u32) -> Permission {
    if user.uid == 0 || user.uid == access.uid {
        return if user.uid == 0 || (access.mode >> 6) & needed == needed {
            Permission::Granted
        } else {
            Permission::Denied
        };
    }
    let entries = posix_acl(path);
    match of_other(user, access, entries.as_deref().unwrap_or_default(), needed) {
        Permission::Denied if entries.is_err() || acl::has_other_kind(path) => Permission::Unknown,
        permission => permission,
    }
}

/// For a user who is not the owner. With an ACL, the mode's group bits are its mask.
fn of_other(user: &User, access: Access, acl: &[AclEntry], needed: u32) -> Permission {
    let mask = (access.mode >> 3) & 0o7;
    let from_mode = [AclEntry { tag: OWNING_GROUP, rights: mask, id: 0 }];
    // Linux does not look at an ACL whose mask is empty.
    let acl = if acl.is_empty() || mask == 0 { &from_mode } else { acl };
    let grants = |entry: &AclEntry| entry.rights & mask & needed == needed;
    if let Some(entry) = acl.iter().find(|entry| entry.tag == NAMED_USER && entry.id == user.uid) {
        return if grants(entry) { Permission::Granted } else { Permission::Denied };
    }
    let groups = acl.iter().filter(|entry| [OWNING_GROUP, NAMED_GROUP].contains(&entry.tag));
    let (own, others): (Vec<&AclEntry>, Vec<_>) =
        groups.partition(|entry| user.groups.contains(if entry.tag == OWNING_GROUP { &access.gid } else { &entry.id }));
    match () {
        _ if own.iter().copied().any(grants) || (own.is_empty() && access.mode & needed == needed) => {
            Permission::Granted
        }
        _ if !user.knows_all_groups && others.into_iter().any(grants) => Permission::Unknown,
        _ => Permission::Denied,
    }
}

fn posix_acl(path: &Path) -> io::Result<Vec<AclEntry>> {
    let value = acl::posix(path)?;
    let (entries, _) = value.get(4..).unwrap_or_default().as_chunks::<8>();
    let entry = |&[tag_0, tag_1, rights, _, id @ ..]: &[u8; 8]| AclEntry {
        tag: u16::from_le_bytes([tag_0, tag_1]),
        rights: rights.into(),
        id: u32::from_le_bytes(id),
    };
    Ok(entries.iter().map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::Permission::*;
    use super::*;

    #[test]
    fn the_first_class_that_matches_decides() {
        let entry = |tag, rights, id| AclEntry { tag, rights, id };
        let named = [entry(NAMED_USER, 6, 1000), entry(OWNING_GROUP, 4, 0)];
        let by_group = [entry(OWNING_GROUP, 4, 0), entry(NAMED_GROUP, 6, 7)];
        for (mode, acl, groups, knows_all_groups, expected) in [
            (0o664, &[][..], &[5][..], true, Granted),
            (0o664, &[], &[7], true, Denied),
            (0o664, &[], &[7], false, Unknown),
            (0o644, &[], &[7], false, Denied),
            (0o646, &[], &[5], true, Denied),
            (0o646, &[], &[7], true, Granted),
            (0o660, &named, &[], true, Granted),
            (0o640, &named, &[], false, Denied),
            (0o660, &by_group, &[5, 7], true, Granted),
            (0o660, &by_group, &[5], true, Denied),
            (0o660, &by_group, &[5], false, Unknown),
        ] {
            let user = User { uid: 1000, groups: groups.to_vec(), knows_all_groups };
            let found = of_other(&user, Access { uid: 1, gid: 5, mode }, acl, READ_WRITE);
            assert_eq!(found, expected, "{mode:o} {acl:?} {user:?}");
        }
    }
}
